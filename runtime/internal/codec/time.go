package codec

import (
	"fmt"
	"time"
)

// timeLayout is Unix seconds, nanoseconds, the offset and the location's name.
const timeLayout = "%d %d %d %q"

func (why purpose) captureTime(t time.Time) node {
	if t.IsZero() {
		return node{kind: kindZero}
	}
	if why == identify {
		t = t.UTC()
	}
	_, offset := t.Zone()
	return node{kind: kindTime, data: fmt.Sprintf(timeLayout, t.Unix(), t.Nanosecond(), offset, t.Location())}
}

// parseTime keeps the instant and the offset, and the location too if this
// machine has one of that name that agrees.
func parseTime(data string) (time.Time, error) {
	var (
		seconds, nanoseconds int64
		offset               int
		name                 string
	)
	if _, err := fmt.Sscanf(data, timeLayout, &seconds, &nanoseconds, &offset, &name); err != nil {
		return time.Time{}, errDamaged
	}
	t := time.Unix(seconds, nanoseconds)
	if location, err := time.LoadLocation(name); err == nil {
		if _, here := t.In(location).Zone(); here == offset {
			return t.In(location), nil
		}
	}
	if name == time.Local.String() {
		name = ""
	}
	return t.In(time.FixedZone(name, offset)), nil
}
