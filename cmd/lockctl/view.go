package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/lockgen/lockgen/runtime/driver"
	"github.com/lockgen/lockgen/runtime/driver/printable"
	"github.com/lockgen/lockgen/runtime/idempotency"
)

// formatVersion is the version of the JSON.
const formatVersion = 1

// A view is a command's result. Its rows are printed as a table, or its fields as
// JSON. Text from a store goes through package printable, which escapes control characters.
type view interface {
	rows() [][]string // the heading first
}

func (a *app) print(v view) error {
	var err error
	if a.json {
		err = json.NewEncoder(os.Stdout).Encode(v)
	} else {
		err = writeTable(os.Stdout, v.rows())
	}
	return outputError(err)
}

// outputError gives a failure to print its own exit status. Without one, it would
// be reported as an unavailable store.
func outputError(err error) error {
	if err != nil {
		return exitErrorf(exitNotDone, "%v", err)
	}
	return nil
}

func writeTable(w io.Writer, rows [][]string) error {
	buffer := bufio.NewWriter(w)
	table := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			if row[i] == "" {
				row[i] = "-"
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return buffer.Flush()
}

// A holderView has an entry for each holder of each key.
type holderView struct {
	Version int      `json:"version"`
	Holders []holder `json:"holders"`

	showOwner bool // false in a list, for which the column is too wide
}

// A holder leaves out what the store does not know, such as the host of a Java service.
type holder struct {
	Key       string  `json:"key"`
	Mode      string  `json:"mode"`
	Host      string  `json:"host,omitzero"`
	PID       int     `json:"pid,omitzero"`
	Name      string  `json:"name,omitzero"`
	Age       seconds `json:"age_seconds,omitzero"`
	LeaseLeft seconds `json:"lease_left_seconds,omitzero"`
	Waiters   int     `json:"waiters"`
	Owner     string  `json:"owner"`
}

func newHolderView(showOwner bool) *holderView {
	return &holderView{Version: formatVersion, Holders: []holder{}, showOwner: showOwner}
}

func (v *holderView) add(l driver.Lock, holders ...driver.Holder) *holderView {
	for _, h := range holders {
		v.Holders = append(v.Holders, holder{
			Key: text(l.Key), Mode: h.Mode.String(), Host: text(h.Host), PID: h.PID, Name: text(h.Name),
			Age: seconds(h.Age), LeaseLeft: seconds(h.LeaseLeft), Waiters: l.Waiters, Owner: text(h.Owner),
		})
	}
	return v
}

func (v *holderView) rows() [][]string {
	rows := [][]string{{"KEY", "MODE", "HOST", "PID", "METHOD", "AGE", "LEASE", "WAITERS", "OWNER"}}
	for _, h := range v.Holders {
		pid := ""
		if h.PID != 0 {
			pid = strconv.Itoa(h.PID)
		}
		rows = append(rows, []string{h.Key, h.Mode, h.Host, pid, h.Name, h.Age.String(), h.LeaseLeft.String(), strconv.Itoa(h.Waiters), h.Owner})
	}
	if !v.showOwner {
		for i, row := range rows {
			rows[i] = row[:len(row)-1]
		}
	}
	return rows
}

type recordView struct {
	Version int      `json:"version"`
	Records []record `json:"records"`
}

type record struct {
	Key     string    `json:"key"`
	State   string    `json:"state"`
	Name    string    `json:"name"`
	Updated time.Time `json:"updated"`
	Attempt string    `json:"attempt"`
}

func newRecordView(records ...idempotency.Record) *recordView {
	v := &recordView{Version: formatVersion, Records: []record{}}
	for _, r := range records {
		v.Records = append(v.Records, record{text(r.Key), text(string(r.State)), text(r.Name), r.Updated.UTC(), text(r.Attempt)})
	}
	return v
}

func (v *recordView) rows() [][]string {
	rows := [][]string{{"KEY", "STATE", "METHOD", "UPDATED", "ATTEMPT"}}
	for _, r := range v.Records {
		rows = append(rows, []string{r.Key, r.State, r.Name, r.Updated.Format(time.RFC3339), r.Attempt})
	}
	return rows
}

// text makes s safe to print. An empty string stays empty, since it means "not known".
func text(s string) string {
	if s == "" {
		return ""
	}
	return printable.Format(s)
}

// seconds is a duration that is a number in JSON, and short in a table.
type seconds time.Duration

func (s seconds) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(s).Seconds()) }

func (s seconds) String() string {
	if s == 0 {
		return ""
	}
	return printable.Duration(time.Duration(s))
}
