//! A cluster's way through `pintle etcdutl` and back.

use crate::server::{Server, pintle};
use crate::{MAPS, config_map};

#[tokio::test]
async fn a_killed_servers_directory_is_exported_and_restored_whole() {
    let mut server = Server::start(&["--data-dir=data"]);
    let made = server.admin().create(MAPS, &config_map("kept")).await;
    let home = server.home.path().to_owned();
    let run = |words: &str| {
        let output = pintle(&home, &["etcdutl", "snapshot"]).args(words.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    };
    assert!(run("export data a.db").unwrap_err().contains("in use"));
    server.kill();
    run("export data a.db").unwrap();
    assert!(run("status a.db -w json").unwrap().contains(r#""revision":"#));
    for (words, saying) in [
        ("export data a.db", "exists already"),
        ("export . b.db", "holds no data"),
        ("status data/kubeconfig", "not a snapshot"),
        ("restore a.db --data-dir data", "holds data already"),
        ("restore a.db --data-dir new --bump-revision 5", "together"),
        ("restore a.db --data-dir new --initial-cluster a=http://a:1,b=http://b:1", "local name"),
    ] {
        let refusal = run(words).unwrap_err();
        assert!(refusal.contains(saying), "{words}: {refusal}");
    }

    run("restore a.db --data-dir new --bump-revision 1000000 --mark-compacted").unwrap();
    server.start_again(&["--data-dir=new"]);
    let admin = server.admin();
    assert_eq!(admin.get(&format!("{MAPS}/kept")).await.json(), made);
    let later = admin.create(MAPS, &config_map("later")).await;
    assert!(later["metadata"]["resourceVersion"].as_str().unwrap().parse::<i64>().unwrap() > 1_000_000);
    let version = made["metadata"]["resourceVersion"].as_str().unwrap();
    let expired = admin.get(&format!("{MAPS}?watch=1&resourceVersion={version}")).await.json();
    assert_eq!((&expired["type"], &expired["object"]["code"]), (&"ERROR".into(), &410.into()));
}
