package refused

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"
)

type Request struct {
	OrderID string
	Amount  float64
	At      time.Time
	Tags    map[string]string
	Items   []string
	Raw     []byte
	Small   int8
	Wide    int64
}

func (r *Request) Both() (string, bool) { return "", true }

type S struct{}

//lock:key="order:"+orderID
func (S) MisspeltParameter(ctx context.Context, orderId string) error { return nil }

//lock:key="order:"+req.OrderId
func (S) MisspeltField(req *Request) error { return nil }

//lock:key="订单:"+req.Nothing
func (S) MissingFieldAfterWideCharacters(req *Request) error { return nil }

//lock:key="order:"+#orderId
func (S) Spring(orderId string) error { return nil }

//lock:key=“order:”+id
func (S) CurlyQuotes(id string) error { return nil }

//lock:key="order:"+id // one at a time
func (S) Comment(id string) error { return nil }

//lock:key=order:id
func (S) Unquoted(id string) error { return nil }

//lock:key="order:+id wait=3s
func (S) Unclosed(id string) error { return nil }

//lock:key="order:"+
func (S) Unfinished(id string) error { return nil }

//lock:key="a:"+req.Amount
func (S) Float(req *Request) error { return nil }

//lock:key="a:"+req.At
func (S) Time(req *Request) error { return nil }

//lock:key="a:"+req.Tags
func (S) Map(req *Request) error { return nil }

//lock:key="a:"+req
func (S) Struct(req *Request) error { return nil }

//lock:key="a:"+req.Items
func (S) Slice(req *Request) error { return nil }

//lock:key="a:"+req.Raw
func (S) Bytes(req *Request) error { return nil }

//lock:key="a:"+ctx.Value("user")
func (S) Any(ctx context.Context) error { return nil }

//lock:key="a:"+message
func (S) Protobuf(message *wrapperspb.StringValue) error { return nil }

//lock:key="a:"+req.Both()
func (S) TwoResults(req *Request) error { return nil }

//lock:key="a:"+req.At.Unix
func (S) NotCalled(req *Request) error { return nil }

//lock:key="a:"+(req.Small+req.Wide)
func (S) MixedIntegers(req *Request) error { return nil }

//lock:key="a:"+(req.Small+300)
func (S) Overflow(req *Request) error { return nil }

//lock:key="a:"+n/0
func (S) DivisionByZero(n int) error { return nil }

//lock:key="a:"+shard(n, 0)
func (S) NoShards(n int) error { return nil }

//lock:key="a:"+vip ? "x" : "y"
func (S) ChoiceWithoutParentheses(vip bool) error { return nil }

//lock:key="a:"+hex.EncodeToString(req.Raw)
func (S) NotImported(req *Request) error { return nil }

//lock:key="a:"+req?.OrderID
func (S) OptionalChain(req *Request) error { return nil }

//lock:key=""
func (S) EmptyKey() error { return nil }

//lock:key=[]
func (S) EmptyList() error { return nil }
