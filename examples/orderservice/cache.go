package main

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Cache keeps product pages. It reports a failure as a miss.
type Cache interface {
	Get(ctx context.Context, sku string) (Product, bool)
	Set(ctx context.Context, product Product, ttl time.Duration)
}

type memoryCache struct{ products sync.Map }

func (c *memoryCache) Get(_ context.Context, sku string) (Product, bool) {
	cached, _ := c.products.Load(sku)
	product, ok := cached.(Product)
	return product, ok
}

func (c *memoryCache) Set(_ context.Context, product Product, ttl time.Duration) {
	c.products.Store(product.SKU, product)
	time.AfterFunc(ttl, func() { c.products.Delete(product.SKU) })
}

type redisCache struct{ client *redis.Client }

func (c redisCache) Get(ctx context.Context, sku string) (Product, bool) {
	var product Product
	data, err := c.client.Get(ctx, "shop:product:"+sku).Bytes()
	ok := err == nil && json.Unmarshal(data, &product) == nil
	return product, ok
}

func (c redisCache) Set(ctx context.Context, product Product, ttl time.Duration) {
	if data, err := json.Marshal(product); err == nil {
		c.client.Set(ctx, "shop:product:"+product.SKU, data, ttl)
	}
}
