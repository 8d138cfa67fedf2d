package workload

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"github.com/lockgen/lockgen/runtime/idempotency"
	"github.com/lockgen/lockgen/test/faults/history"
)

// ticketSize is the room of a ticket on the board. As with events, none spans two pages.
const ticketSize = 64

// A ticketBoard is a file with the tickets that all processes have issued. A
// ticket's number is its place there.
type ticketBoard struct{ file *os.File }

func openTicketBoard(path string) (*ticketBoard, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	return &ticketBoard{file}, err
}

func (b *ticketBoard) post(ticket string) {
	_, err := fmt.Fprintf(b.file, "%*s", ticketSize, ticket)
	must(err)
}

// recent returns the ticket that has age others after it, or a forged one if there is none.
func (b *ticketBoard) recent(age int64) (number int64, ticket string) {
	info, err := b.file.Stat()
	must(err)
	number = info.Size()/ticketSize - 1 - age
	if number < 0 {
		return history.Forged, "forged"
	}
	text := make([]byte, ticketSize)
	_, err = b.file.ReadAt(text, number*ticketSize)
	must(err)
	return number, strings.TrimSpace(string(text))
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// submitForm issues a ticket, or offers one: a new one that other processes are
// offering just now, or an older one, which a fault may have come between.
func (l *Load) submitForm(random *rand.Rand) error {
	defer time.Sleep(upTo(random, 40*time.Millisecond))
	ctx, cancel := impatient(random)
	defer cancel()
	switch random.IntN(3) {
	case 0:
		return l.issue(ctx)
	case 1:
		return l.offer(ctx, random, random.Int64N(2))
	default:
		return l.offer(ctx, random, random.Int64N(500))
	}
}

func (l *Load) issue(ctx context.Context) error {
	id, called := l.log.NewCall(), l.log.Now()
	ticket, err := idempotency.Issue(ctx, l.Locks, time.Hour)
	if err == nil {
		l.tickets.post(ticket)
	}
	l.recordReturn(id, called, err)
	return err
}

// offer takes any of a few keys, so that mostly the ticket alone keeps two calls apart.
func (l *Load) offer(ctx context.Context, random *rand.Rand, age int64) error {
	number, ticket := l.tickets.recent(age)
	id, called := l.log.NewCall(), l.log.Now()
	l.log.Record(history.Event{Kind: history.Offer, Call: id, Key: number, At: called})
	err := l.service.Submit(ctx, job{keys: []int64{random.Int64N(8)}, ticket: ticket, body: func(context.Context) error {
		l.log.Record(history.Event{Kind: history.Spend, Call: id, Key: number, At: l.log.Now()})
		return nil
	}})
	l.recordReturn(id, called, err)
	return err
}
