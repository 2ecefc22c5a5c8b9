package clients

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// startStore gives a test an etcd that no API server writes to.
func startStore(t *testing.T) (context.Context, *clientv3.Client) {
	store := &envtest.Etcd{Path: env.ControlPlane.Etcd.Path, StartTimeout: patience}
	ok(t, store.Start())
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	etcd := must(clientv3.New(clientv3.Config{Endpoints: []string{store.URL.String()}, Context: ctx}))
	t.Cleanup(func() {
		_ = etcd.Close()
		cancel()
		ok(t, store.Stop())
	})
	return ctx, etcd
}

func newSession(etcd *clientv3.Client) *concurrency.Session {
	return must(concurrency.NewSession(etcd, concurrency.WithTTL(600)))
}

func TestStoreHistory(t *testing.T) {
	ctx, etcd := startStore(t)
	first := must(etcd.Put(ctx, "k/a", "1")).Header.Revision
	swap := func() *clientv3.TxnResponse {
		return must(etcd.Txn(ctx).If(clientv3.Compare(clientv3.ModRevision("k/a"), "=", first)).
			Then(clientv3.OpPut("k/a", "2")).Else(clientv3.OpGet("k/a")).Commit())
	}
	equal(t, swap().Succeeded, true)
	equal(t, string(swap().Responses[0].GetResponseRange().Kvs[0].Value), "2")
	equal(t, string(must(etcd.Get(ctx, "k/a", clientv3.WithRev(first))).Kvs[0].Value), "1")

	lease := must(etcd.Grant(ctx, 600)).ID
	must(etcd.Put(ctx, "k/b", "3", clientv3.WithLease(lease)))
	equal(t, must(etcd.KeepAliveOnce(ctx, lease)).TTL, 600)
	last := must(etcd.Revoke(ctx, lease)).Header.Revision
	_, err := etcd.KeepAliveOnce(ctx, lease)
	equal(t, err, rpctypes.ErrLeaseNotFound)

	var events []string
	for watch := etcd.Watch(ctx, "k/", clientv3.WithPrefix(), clientv3.WithRev(first)); len(events) < 4; {
		reply := next(t, watch)
		ok(t, errors.Join(reply.Err(), ctx.Err()))
		for _, event := range reply.Events {
			events = append(events, fmt.Sprintf("%s %s=%s", event.Type, event.Kv.Key, event.Kv.Value))
		}
	}
	equal(t, events, []string{"PUT k/a=1", "PUT k/a=2", "PUT k/b=3", "DELETE k/b="})

	must(etcd.Compact(ctx, last))
	_, err = etcd.Get(ctx, "k/a", clientv3.WithRev(first))
	equal(t, err, rpctypes.ErrCompacted)
	equal(t, next(t, etcd.Watch(ctx, "k/a", clientv3.WithRev(first))).CompactRevision, last)
}

func TestStoreLosesNoIncrement(t *testing.T) {
	const workers, rounds = 4, 10
	ctx, etcd := startStore(t)
	plusOne := func(text string) string { return strconv.Itoa(must(strconv.Atoi(text)) + 1) }
	read := func(key string) string { return string(must(etcd.Get(ctx, key)).Kvs[0].Value) }
	for key, increment := range map[string]func(*concurrency.Session) error{
		"mutex": func(session *concurrency.Session) error {
			mutex := concurrency.NewMutex(session, "lock")
			if err := mutex.Lock(ctx); err != nil {
				return err
			}
			_, err := etcd.Put(ctx, "mutex", plusOne(read("mutex")))
			return errors.Join(err, mutex.Unlock(ctx))
		},
		"stm": func(*concurrency.Session) error {
			_, err := concurrency.NewSTM(etcd, func(stm concurrency.STM) error {
				stm.Put("stm", plusOne(stm.Get("stm")))
				return nil
			})
			return err
		},
	} {
		must(etcd.Put(ctx, key, "0"))
		var group errgroup.Group
		for range workers {
			group.Go(func() (err error) {
				session := newSession(etcd)
				for range rounds {
					err = errors.Join(err, increment(session))
				}
				return err
			})
		}
		ok(t, group.Wait())
		equal(t, key+" "+read(key), fmt.Sprint(key, " ", workers*rounds))
	}
}

func TestStoreHandsOverWhenASessionEnds(t *testing.T) {
	ctx, etcd := startStore(t)
	one, two := newSession(etcd), newSession(etcd)
	ok(t, concurrency.NewMutex(one, "lock").Lock(ctx))
	equal(t, concurrency.NewMutex(two, "lock").TryLock(ctx), concurrency.ErrLocked)

	ok(t, concurrency.NewElection(one, "vote").Campaign(ctx, "one"))
	leaders := concurrency.NewElection(two, "vote").Observe(ctx)
	equal(t, string(next(t, leaders).Kvs[0].Value), "one")
	elected := make(chan error, 1)
	go func() { elected <- concurrency.NewElection(two, "vote").Campaign(ctx, "two") }()
	eventually(t, "two candidates", func() bool { return must(etcd.Get(ctx, "vote/", clientv3.WithPrefix())).Count == 2 })
	equal(t, len(elected), 0)

	ok(t, one.Close())
	ok(t, next(t, elected))
	equal(t, string(next(t, leaders).Kvs[0].Value), "two")
	ok(t, concurrency.NewMutex(two, "lock").TryLock(ctx))
}
