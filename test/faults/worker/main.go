// Worker is one process of a fault campaign or a soak. It calls generated
// wrappers, and obeys the orders on its standard input until that is closed.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/storetest/faultnet"
	"github.com/lockgen/lockgen/test/faults/history"
	"github.com/lockgen/lockgen/test/faults/workload"
)

type worker struct {
	silent atomic.Bool // the link delivers nothing from the servers
	link   *faultnet.Link
	client *workload.Client
	load   *workload.Load
	soak   *workload.Soak
}

func main() {
	logging.Disable() // go-redis would report every fault
	var config workload.Config
	if err := json.Unmarshal([]byte(os.Args[1]), &config); err != nil {
		log.Fatal(err)
	}
	w, err := start(config)
	if err != nil {
		log.Fatal(err)
	}
	for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
		// On a goroutine of its own, so that the worker ends with its test even in the middle of an order.
		go w.answer(workload.Order(orders.Text()))
	}
}

func (w *worker) answer(order workload.Order) {
	answer, err := w.obey(order)
	if err != nil {
		answer.Error = err.Error()
	}
	if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil {
		log.Fatal(err)
	}
}

func start(config workload.Config) (w *worker, err error) {
	w = &worker{link: faultnet.NewLink()}
	if config.History == "" {
		if w.client, err = config.Target.Connect(new(net.Dialer).DialContext); err == nil {
			w.soak = workload.StartSoak(w.client.Locks, config)
		}
		return w, err
	}
	file, err := history.Open(config.History)
	if err != nil {
		return nil, err
	}
	if w.client, err = config.Target.Connect(w.dial); err == nil {
		w.load, err = workload.StartLoad(w.client, history.NewRecorder(file, config.Process), config)
	}
	return w, err
}

// dial gets no connection over a silent link, which holds up a handshake as it does any reply.
func (w *worker) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	for w.silent.Load() {
		if err := driver.Sleep(ctx, 10*time.Millisecond); err != nil {
			return nil, &net.OpError{Op: "dial", Net: network, Err: os.ErrDeadlineExceeded}
		}
	}
	return w.link.Dial(ctx, network, addr)
}

func (w *worker) obey(order workload.Order) (answer workload.Answer, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	switch order {
	case workload.Stall:
		w.silent.Store(true)
		w.link.Stall()
	case workload.StallReplies:
		w.silent.Store(true)
		w.link.StallReplies()
	case workload.DelayRequest:
		w.link.DelayRequest()
	case workload.DropReply:
		w.link.DropReply(1)
	case workload.Cut:
		w.link.Cut()
	case workload.Heal:
		w.link.Heal()
		w.silent.Store(false)
	case workload.Stop:
		w.load.Stop()
	case workload.Burst:
		w.load.Burst()
	case workload.Drain:
		err = w.load.Drain(ctx)
	case workload.Probe:
		err = w.load.Probe()
	case workload.Measure:
		answer.Sample = w.soak.Sample()
	case workload.Shutdown:
		err = w.client.Locks.Shutdown(ctx)
	default:
		err = fmt.Errorf("unknown order %q", order)
	}
	return answer, err
}
