package controller

import (
	"context"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

const watchRetry = 250 * time.Millisecond

// KeepWatching runs a watch on the daemon, and starts it again whenever it fails, until ctx ends.
//
// It logs a failure with the given message, at most once a minute. A watch that has logged its recovery calls
// logNextFailure, so that the log never ends with a recovery while the watch is down.
func KeepWatching(ctx context.Context, message string, watch func(ctx context.Context, logNextFailure func()) error) {
	var logLimit *rate.Sometimes
	logNextFailure := func() { logLimit = &rate.Sometimes{Interval: time.Minute} }
	logNextFailure()
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		err := watch(ctx, logNextFailure)
		if ctx.Err() == nil {
			logLimit.Do(func() { klog.ErrorS(err, message) })
		}
	}, watchRetry)
}
