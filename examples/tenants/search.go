package main

import (
	"context"
	"errors"
	"time"

	"github.com/slmq/go-slmq/slmq"
)

// Product is a document of the search index.
type Product struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
	Title  string `json:"title"`
}

// IndexProduct sends up to 100 products to the index in one call.
var IndexProduct = slmq.Define[Product]("index-product", slmq.BatchSize(100))

// indexTask indexes a product's last edit once it has had none for ten seconds, or five minutes after the first.
func indexTask(product Product) slmq.Task {
	key := product.Tenant + "/" + product.ID
	return IndexProduct.Task(product, slmq.Debounce(key, 10*time.Second), slmq.MaxDelay(5*time.Minute))
}

// NewIndexProduct returns a batch job in which a bad product fails alone.
func NewIndexProduct(services Services) slmq.BatchJobFunc[Product] {
	return func(ctx context.Context, entries []*slmq.Entry[Product]) error {
		var products []Product
		for _, entry := range entries {
			if entry.Payload.Title == "" {
				entry.Fail(slmq.Bury(errors.New("the product has no title")))
				continue
			}
			products = append(products, entry.Payload)
		}
		return services.Index(ctx, products)
	}
}
