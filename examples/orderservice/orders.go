package main

import (
	"context"
	"crypto/rand"
)

// An Order is open until it has been paid in full.
type Order struct {
	ID       string `json:"id"`
	SKU      string `json:"sku"`
	Price    int64  `json:"price"`
	Quantity int64  `json:"quantity"`
	Reserved int64  `json:"reserved"`
	Paid     int64  `json:"paid"`
	Status   string `json:"status"`
}

// An OrderRequest is the checkout form.
type OrderRequest struct {
	UserID   string `json:"-"`
	ID       string `json:"id"`
	Ticket   string `json:"ticket"`
	SKU      string `json:"sku"`
	Quantity int64  `json:"quantity"`
}

const maxQuantity = 1000

// CreateOrder opens an order. The ticket stops a form that is submitted twice,
// and the unique index on the id stops the same order with a second ticket.
//
//lock:key="order:"+req.ID wait=3s fail=ErrBusy tx=true
//lock:ticket=req.Ticket
func (s *Shop) CreateOrder(ctx context.Context, req OrderRequest) (*Order, error) {
	if req.ID == "" {
		return nil, ErrNoOrderID
	}
	var price int64
	row := s.db.QueryRowContext(ctx, `SELECT price FROM products WHERE sku = $1`, req.SKU)
	if err := scan(row, ErrNoProduct, &price); err != nil {
		return nil, err
	}
	err := s.write(ctx, ErrOrderExists,
		`INSERT INTO orders (id, buyer, sku, price, quantity) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`,
		req.ID, req.UserID, req.SKU, price, req.Quantity)
	if err != nil {
		return nil, err
	}
	return s.locked().checkStock(ctx, req.UserID, req.ID)
}

// UpdateOrder changes the quantity of an order on which nothing has been paid.
//
//lock:key="order:"+orderID wait=3s fail=ErrBusy tx=true
func (s *Shop) UpdateOrder(ctx context.Context, userID, orderID string, quantity int64) (*Order, error) {
	if _, err := s.readOrder(ctx, userID, orderID); err != nil {
		return nil, err
	}
	err := s.write(ctx, ErrOrderClosed, `UPDATE orders SET quantity = $1 WHERE id = $2 AND paid = 0`, quantity, orderID)
	if err != nil {
		return nil, err
	}
	// The context holds the order's key, so this call re-enters without waiting.
	return s.locked().checkStock(ctx, userID, orderID)
}

// checkStock reserves or gives back stock until the order has what it asks for.
//
//lock:key="order:"+orderID wait=3s fail=ErrBusy tx=true
func (s *Shop) checkStock(ctx context.Context, userID, orderID string) (*Order, error) {
	order, err := s.readOrder(ctx, userID, orderID)
	if err != nil {
		return nil, err
	}
	if order.Quantity < 1 || order.Quantity > maxQuantity {
		return nil, ErrBadQuantity
	}
	err = s.write(ctx, ErrSoldOut, `UPDATE products SET stock = stock - $1 WHERE sku = $2 AND stock >= $1`,
		order.Quantity-order.Reserved, order.SKU)
	if err != nil {
		return nil, err
	}
	order.Reserved = order.Quantity
	return order, s.write(ctx, ErrNoOrder, `UPDATE orders SET reserved = quantity WHERE id = $1`, orderID)
}

// A PayRequest pays for an order, in full or in part.
type PayRequest struct {
	UserID    string `json:"-"`
	OrderID   string `json:"-"`
	RequestID string `json:"-"`
	Cents     int64  `json:"cents"` // zero for all that is due
}

// A Receipt confirms one payment.
type Receipt struct {
	PaymentID string `json:"payment_id"`
	Cents     int64  `json:"cents"`
	Due       int64  `json:"due"`
}

// Pay charges the buyer's account. The idempotency record tells a retry from a
// second instalment, and it commits with the charge.
//
//lock:key="order:"+req.OrderID wait=3s fail=ErrBusy tx=true
//lock:idempotent="pay:"+req.UserID+":"+req.RequestID
func (s *Shop) Pay(ctx context.Context, req PayRequest) (*Receipt, error) {
	order, err := s.readOrder(ctx, req.UserID, req.OrderID)
	if err != nil {
		return nil, err
	}
	due := order.Price*order.Quantity - order.Paid
	cents, status := req.Cents, "open"
	if cents < 0 || cents > due {
		return nil, ErrBadAmount
	}
	if cents == 0 || cents == due {
		cents, status = due, "paid"
	}
	// The condition on the status stops a late request, even one with a new Idempotency-Key.
	err = s.write(ctx, ErrOrderClosed, `UPDATE orders SET paid = paid + $1, status = $2 WHERE id = $3 AND status = 'open'`,
		cents, status, order.ID)
	if err != nil {
		return nil, err
	}
	if err := s.debit(ctx, req.UserID, cents); err != nil {
		return nil, err
	}
	receipt := &Receipt{PaymentID: rand.Text(), Cents: cents, Due: due - cents}
	return receipt, s.write(ctx, nil, `INSERT INTO payments VALUES ($1, $2, $3, $4)`, receipt.PaymentID, order.ID, req.RequestID, cents)
}

func (s *Shop) readOrder(ctx context.Context, userID, orderID string) (*Order, error) {
	o := &Order{ID: orderID}
	row := s.db.QueryRowContext(ctx,
		`SELECT sku, price, quantity, reserved, paid, status FROM orders WHERE id = $1 AND buyer = $2`, orderID, userID)
	return o, scan(row, ErrNoOrder, &o.SKU, &o.Price, &o.Quantity, &o.Reserved, &o.Paid, &o.Status)
}
