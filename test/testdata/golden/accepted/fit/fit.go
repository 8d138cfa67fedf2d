// Package fit has signatures and keys that come close to those that are refused.
package fit

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/netip"
)

type Reservation struct{}

func (*Reservation) Commit() error   { return nil }
func (*Reservation) Rollback() error { return nil }

type SKU struct{ Vendor, Code string }

func (s SKU) String() string { return s.Vendor + "/" + s.Code }

type UUID [16]byte

func (u UUID) String() string { return fmt.Sprintf("%x", u[:]) }

type Order struct {
	ID      string
	changes chan int
}

var namespace = "shop:"

type Service struct{ keyPrefix string }

//lock:key="report"
func (*Service) InMemory(ctx context.Context) (*bytes.Buffer, *Order, func(), error) {
	return nil, nil, nil, nil
}

//lock:key="import"
func (*Service) Parameters(ctx context.Context, db *sql.DB, tx *Reservation, in io.Reader, w http.ResponseWriter) error {
	return nil
}

//lock:key="download"
//lock:direct the file is complete, and nobody writes to it again
func (*Service) Waived(ctx context.Context) (io.ReadCloser, error) { return nil, nil }

//lock:key=["{order}:"+order.ID, "{jobs}:nightly", "100%discount", fmt.Sprintf("o:%s", order.ID)]
func (*Service) Braces(ctx context.Context, order *Order) error { return nil }

//lock:key=[(a+b)+":sum", "sum:"+(a+b), a+1+":next", "pair:"+a+":"+b]
func (*Service) Sums(ctx context.Context, a, b int) error { return nil }

//lock:key=[s.keyPrefix+id, namespace+id, "u:"+user+id, (gift ? "gift:" : "sale:")+id]
func (s *Service) Neighbours(ctx context.Context, id string, user UUID, gift bool) error { return nil }

//lock:key=["sku:"+sku, "ip:"+ip, "n:"+n]
func (*Service) Identifiers(ctx context.Context, sku SKU, ip netip.Addr, n *big.Int) error { return nil }

//lock:key=["report:"+id, "reports:"+id]
func (*Service) Prefixes(ctx context.Context, id string) error { return nil }
