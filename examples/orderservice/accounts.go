package main

import "context"

const maxCents = 1_000_000_000

// A TransferRequest moves money between two accounts.
type TransferRequest struct {
	From      string `json:"-"`
	RequestID string `json:"-"`
	To        string `json:"to"`
	Cents     int64  `json:"cents"`
}

// Transfer takes both accounts or neither, and always in the same order, so
// transfers in opposite directions cannot deadlock.
//
//lock:key=["account:"+req.From, "account:"+req.To] wait=3s tx=true
//lock:idempotent="transfer:"+req.From+":"+req.RequestID
func (s *Shop) Transfer(ctx context.Context, req TransferRequest) error {
	if err := s.debit(ctx, req.From, req.Cents); err != nil {
		return err
	}
	return s.credit(ctx, req.To, req.Cents)
}

// A Deposit is the bank's message that money has arrived.
type Deposit struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

// ApplyDeposit credits a deposit once, however often it is delivered within a
// week.
//
//lock:key="account:"+d.Account tx=true
//lock:idempotent="deposit:"+d.ID keep=168h
func (s *Shop) ApplyDeposit(ctx context.Context, d Deposit) error {
	return s.credit(ctx, d.Account, d.Cents)
}

// Balance returns what an account holds.
func (s *Shop) Balance(ctx context.Context, account string) (cents int64, err error) {
	err = scan(s.db.QueryRowContext(ctx, `SELECT balance FROM accounts WHERE name = $1`, account), ErrNoAccount, &cents)
	return cents, err
}

func (s *Shop) debit(ctx context.Context, account string, cents int64) error {
	if cents < 1 || cents > maxCents {
		return ErrBadAmount
	}
	return s.write(ctx, ErrNoFunds, `UPDATE accounts SET balance = balance - $1 WHERE name = $2 AND balance >= $1`, cents, account)
}

func (s *Shop) credit(ctx context.Context, account string, cents int64) error {
	if cents < 1 || cents > maxCents {
		return ErrBadAmount
	}
	return s.write(ctx, ErrNoAccount, `UPDATE accounts SET balance = balance + $1 WHERE name = $2`, cents, account)
}
