package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/lockgen/lockgen/runtime/idempotency"
)

// pageLen is how many records are sorted and aligned together.
const pageLen = 1000

// A recordStream prints what a [recordView] would, a page at a time, so that a
// million records take no more memory than a thousand.
type recordStream struct {
	json    bool
	page    []idempotency.Record
	started bool
}

func (s *recordStream) add(r idempotency.Record) (err error) {
	if len(s.page) == pageLen {
		err = s.flush("")
	}
	s.page = append(s.page, r)
	return err
}

func (s *recordStream) close() error { return s.flush("]}\n") }

// flush prints the page, the oldest record first. In JSON, end follows it.
func (s *recordStream) flush(end string) error {
	slices.SortFunc(s.page, func(a, b idempotency.Record) int { return a.Updated.Compare(b.Updated) })
	v := newRecordView(s.page...)
	start, firstRow := ",", 1 // a later page continues the JSON list, and has no heading
	if !s.started {
		start, firstRow = fmt.Sprintf(`{"version":%d,"records":[`, v.Version), 0
	}
	s.page, s.started = s.page[:0], true
	if !s.json {
		return outputError(writeTable(os.Stdout, v.rows()[firstRow:]))
	}
	list, err := json.Marshal(v.Records)
	if err == nil {
		_, err = fmt.Printf("%s%s%s", start, list[1:len(list)-1], end)
	}
	return outputError(err)
}
