use pintle_store::*;
#[tokio::test(flavor = "multi_thread")]
async fn writes_survive_a_restart_through_log_and_checkpoint() {
    let dir = tempfile::tempdir().unwrap();
    for round in 0..4 {
        let store = Store::open(Config::new(dir.path())).await.unwrap();
        let mut watcher = store.watch(Watch { keys: KeyRange::prefix("k"), ..Watch::default() });
        assert_eq!(store.range(Range::new(KeyRange::all())).await.unwrap().count, round * 100);
        tokio::time::sleep(std::time::Duration::from_millis(400)).await;
        for n in 0..100 {
            let revision = store.put(Put::new(format!("k{round}/{n}"), vec![7; 50_000])).await.unwrap().revision;
            assert_eq!(watcher.next().await.unwrap().events[0].kv.mod_revision, revision);
        }
        store.compact(store.revision().await.unwrap()).await.unwrap();
        if round == 2 {
            store.defragment().await.unwrap();
        }
        store.shutdown().await;
    }
}
