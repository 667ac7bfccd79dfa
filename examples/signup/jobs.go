package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/slmq"
)

// User is the payload of Welcome.
type User struct {
	ID int64 `json:"id"`
}

// Email is the payload of SendEmail.
type Email struct {
	To string `json:"to"`
}

// The application's jobs.
var (
	Welcome   = slmq.Define[User]("welcome")
	SendEmail = slmq.Define[Email]("send-email")
)

// NewWelcome returns a job that would give the credit twice if it ran again, so it completes
// its task in the transaction that gives it.
func NewWelcome(pool *pgxpool.Pool) slmq.JobFunc[User] {
	return func(ctx context.Context, user User) error {
		run := slmq.Current(ctx)
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			var email Email
			err := tx.QueryRow(ctx, "UPDATE users SET credit = credit + 10 WHERE id = $1 RETURNING email", user.ID).Scan(&email.To)
			if errors.Is(err, pgx.ErrNoRows) {
				return slmq.Bury(err)
			} else if err != nil {
				return err
			}
			if _, err := run.Queue().InTx(postgres.Tx(tx)).PushTask(ctx, SendEmail.Task(email)); err != nil {
				return err
			}
			return run.Complete(ctx, postgres.Tx(tx))
		})
	}
}

// NewSendEmail returns a job whose effect is outside the database, and so happens at least once.
func NewSendEmail() slmq.JobFunc[Email] {
	return func(_ context.Context, email Email) error {
		_, err := fmt.Println("Welcome,", email.To)
		return err
	}
}
