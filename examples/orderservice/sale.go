package main

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/lockgen/lockgen/runtime/lock"
)

// segments is how many parts the stock of a sale is split into, and so how many
// buyers it serves at once.
const segments = 4

// ClaimVoucher gives a buyer one unit of a flash sale. It starts at the buyer's
// own segment and moves on while they are empty, holding one at a time.
func (s *Shop) ClaimVoucher(ctx context.Context, userID, sku string) (code string, err error) {
	for hop := range segments {
		code, err = s.locked().claimFromSegment(ctx, userID, sku, hop)
		if !errors.Is(err, ErrSoldOut) {
			break
		}
	}
	return code, err
}

// claimFromSegment gives a buyer who asks again the same voucher, whichever
// segment it came from.
//
//lock:key="sale:"+sku+":"+((shard(userID, segments)+hop)%segments) tx=true
//lock:idempotent="voucher:"+sku+":"+userID same=[sku, userID] keep=720h
func (s *Shop) claimFromSegment(ctx context.Context, userID, sku string, hop int) (string, error) {
	segment := (lock.Shard(userID, segments) + hop) % segments
	err := s.write(ctx, ErrSoldOut, `UPDATE sale_stock SET units = units - 1 WHERE sku = $1 AND segment = $2 AND units > 0`, sku, segment)
	if err != nil {
		return "", err
	}
	code := rand.Text()
	return code, s.write(ctx, nil, `INSERT INTO vouchers VALUES ($1, $2, $3)`, code, sku, userID)
}
