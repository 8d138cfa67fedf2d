package exprkey_test

import (
	"fmt"
	"log"
	"strconv"
	"strings"

	"github.com/lockgen/lockgen/exprkey"
)

func Example() {
	scope := scopeOf(`func f(order *struct{ ID int64 }) {}`)
	e, err := exprkey.Check(`"order:"+order.ID`, scope)
	if err == nil {
		e, err = e.AsKey()
	}
	if err != nil {
		log.Fatal(err)
	}
	w := exprkey.NewWriter(&plainNames{}, func(why string) string { return "return bad(" + strconv.Quote(why) + ")" })
	value := w.Value(e, "key")
	fmt.Println(strings.Join(w.Statements(), " "))
	fmt.Println(value)
	// Output:
	// if order == nil { return bad("order is nil") }
	// "order:" + generated.Int(order.ID)
}
