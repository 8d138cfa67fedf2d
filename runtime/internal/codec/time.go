package codec

import (
	"strconv"
	"strings"
	"sync"
	"time"
)

// appendTime writes Unix seconds, nanoseconds, the offset and the location's quoted
// name, with a space between each.
func appendTime(b []byte, t time.Time) []byte {
	_, offset := t.Zone()
	for _, n := range [...]int64{t.Unix(), int64(t.Nanosecond()), int64(offset)} {
		b = append(strconv.AppendInt(b, n, 10), ' ')
	}
	if t.Location() == time.UTC {
		return append(b, `"UTC"`...) // as every time in a fingerprint is; quoting is slow
	}
	return strconv.AppendQuote(b, t.Location().String())
}

// instantOf returns the part of a stored time that does not depend on its zone.
func instantOf(data string) string {
	seconds, rest, _ := strings.Cut(data, " ")
	nanoseconds, _, _ := strings.Cut(rest, " ")
	return seconds + " " + nanoseconds
}

// parseTime keeps the instant and the offset, and the location too if this
// machine has one of that name that agrees.
func parseTime(data string) (time.Time, error) {
	var numbers [3]int64
	for i := range numbers {
		number, rest, _ := strings.Cut(data, " ")
		n, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return time.Time{}, errDamaged
		}
		numbers[i], data = n, rest
	}
	name, err := strconv.Unquote(data)
	if err != nil {
		return time.Time{}, errDamaged
	}
	t, offset := time.Unix(numbers[0], numbers[1]), int(numbers[2])
	if location := loadLocation(name); location != nil {
		if _, here := t.In(location).Zone(); here == offset {
			return t.In(location), nil
		}
	}
	if name == time.Local.String() {
		name = ""
	}
	return t.In(time.FixedZone(name, offset)), nil
}

var locations sync.Map // name to *time.Location; only those that exist, which are few

// loadLocation caches locations, since time.LoadLocation reads a file.
func loadLocation(name string) *time.Location {
	if location, ok := locations.Load(name); ok {
		return location.(*time.Location)
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil
	}
	if location != time.Local { // which a program may replace
		locations.Store(strings.Clone(name), location)
	}
	return location
}
