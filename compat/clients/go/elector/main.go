// Elector holds a lease with client-go's leader election. It says when it leads, and exits when it no longer does.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

func main() {
	kubeconfig := flag.String("kubeconfig", "", "the cluster")
	name := flag.String("name", "elector", "the lease, in kube-system")
	lease := flag.Duration("lease", 15*time.Second, "how long the lease holds")
	deadline := flag.Duration("deadline", 10*time.Second, "how long a renewal may take")
	retry := flag.Duration("retry", 2*time.Second, "the pause between tries")
	flag.Parse()

	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		log.Fatal(err)
	}
	holder := resourcelock.ResourceLockConfig{Identity: *name}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, "kube-system", *name, holder, config, *deadline)
	if err != nil {
		log.Fatal(err)
	}
	leaderelection.RunOrDie(context.Background(), leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: *lease,
		RenewDeadline: *deadline,
		RetryPeriod:   *retry,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { fmt.Println("leading") },
			OnStoppedLeading: func() { fmt.Println("lost") },
		},
	})
}
