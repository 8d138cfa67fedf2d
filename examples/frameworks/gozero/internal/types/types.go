// Package types has what goctl generates from the types of an .api file.
package types

// PayRequest names an order.
type PayRequest struct {
	ID string `path:"id"`
}

// PayResponse has the order's new status.
type PayResponse struct {
	Status string `json:"status"`
}
