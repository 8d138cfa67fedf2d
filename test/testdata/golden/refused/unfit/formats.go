package refused

import (
	"bufio"
	"fmt"
)

var _ = fmt.Sprintf

type Invoice struct{ ID, Status string }

//lock:key=fmt.Sprintf("seat:%d%d", row, seat)
func TouchingVerbs(row, seat int) error { return nil }

//lock:key=fmt.Sprintf("100%%:%s:%v", tenant, invoice)
func FormattedEntity(tenant string, invoice *Invoice) error { return nil }

//lock:key=fmt.Sprintf("%s%s:%04d%02d", "month:", invoice.ID, year, month)
func SoundFormat(invoice *Invoice, year, month int) error { return nil }

//lock:key="lines"
func Lines() (*bufio.Scanner, error) { return nil, nil }
