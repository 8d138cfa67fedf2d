package refused

import (
	"context"
	"database/sql"
	"io"
	"iter"
	"net/http"
)

type S struct{}

//lock:key="a"
func (S) Streams(ctx context.Context) (<-chan int, iter.Seq2[int, error], io.ReadCloser, error)

//lock:key="a"
func (S) Queries(ctx context.Context) (*sql.Rows, *sql.Row, *sql.Tx, error)

//lock:key="a"
func (S) Within(ctx context.Context) (*http.Response, []io.Reader, error)

type ginContext struct{ Writer http.ResponseWriter }

type echoContext interface{ Response() http.ResponseWriter }

//lock:idempotent="gin:"+id same=none
func (S) Gin(c *ginContext, id string) error

//lock:idempotent="export:"+id same=none
func (S) Export(ctx context.Context, id string, to io.Writer) error

//lock:key="a" onbusy=skip
func (S) Echo(c echoContext) error

//lock:key="a" onbusy=skip
func (S) Handler(w http.ResponseWriter, r *http.Request)

type pgxTx interface {
	Commit(context.Context) error
	Rollback(context.Context) error
}

type queries interface{ Exec(string) error }

type sale struct{ tx *sql.Tx }

//lock:key="a"
func (S) Transactions(ctx context.Context, a *sql.Tx, b pgxTx, tx queries, c sale) error

//lock:key="order:{id}"
func (S) Braces(id string) error

//lock:key=["x", "#id"]
func (S) Hash(id string) error

const format = "order:%s"

//lock:key=format
func (S) Verb(id string) error

//lock:idempotent="pay:${request}"
func (S) Dollar(id string) error

//lock:key=user+item+":cart"
func (S) Sum(user, item int64) error

//lock:key=user+item
func (S) OnlySum(user, item int64) error

//lock:key=(gift ? user+item+":gift" : "none")
func (S) SumInParentheses(user, item int64, gift bool) error

//lock:key=map(rows, lower("seat:"+#+col))
func (S) Touching(rows []int, col int) error

//lock:idempotent="refund:"+user+request
func (S) TouchingRecord(user, request string) error

type Order struct{ ID, State string }

func (o Order) String() string

type Account struct{ Number, Balance int }

func (a Account) String() string

//lock:key="o:"+o
func (S) Entity(o *Order) error

//lock:key="o:"+o.String()
func (S) EntitySpeltOut(o Order) error

//lock:key="account:"+a
func (S) EntityWithoutID(a Account) error

//lock:key="stock-item:"+id
func (S) Take(id string) error

//lock:key="StockItem_"+id
func (S) Restock(id string) error
