package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/mail"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/slmq/go-slmq/adapters/postgres"
	"github.com/slmq/go-slmq/slmq"
)

// Site has the application's pages.
type Site struct {
	pool *pgxpool.Pool
	push *slmq.Pusher
}

// NewSite is an fx constructor.
func NewSite(pool *pgxpool.Pool, push *slmq.Pusher) *Site { return &Site{pool, push} }

// addUser returns pgx.ErrNoRows if the address is taken.
func (s *Site) addUser(ctx context.Context, email string) (id int64, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) error {
		err := tx.QueryRow(ctx, "INSERT INTO users (email) VALUES ($1) ON CONFLICT DO NOTHING RETURNING id", email).Scan(&id)
		if err != nil {
			return err
		}
		_, err = s.push.InTx(postgres.Tx(tx)).Queue("users").PushTask(ctx, Welcome.Task(User{ID: id}))
		return err
	})
	return id, err
}

func (s *Site) signUp(w http.ResponseWriter, r *http.Request) {
	address, err := mail.ParseAddress(r.PostFormValue("email"))
	if err != nil {
		http.Error(w, "email must be an address", http.StatusBadRequest)
		return
	}
	id, err := s.addUser(r.Context(), address.Address)
	if answer(w, err, "that address is taken", http.StatusConflict) {
		fmt.Fprintln(w, "you are user", id)
	}
}

func (s *Site) showUser(w http.ResponseWriter, r *http.Request) {
	id, _ := strconv.ParseInt(r.PathValue("id"), 10, 64) // no user has the id zero
	var credit int
	err := s.pool.QueryRow(r.Context(), "SELECT credit FROM users WHERE id = $1", id).Scan(&credit)
	if answer(w, err, "no such user", http.StatusNotFound) {
		fmt.Fprintln(w, "credit:", credit)
	}
}

// answer writes the response to an error, and tells whether there was none.
func answer(w http.ResponseWriter, err error, ifNoRows string, status int) bool {
	if errors.Is(err, pgx.ErrNoRows) {
		http.Error(w, ifNoRows, status)
	} else if err != nil {
		log.Print(err)
		http.Error(w, "try again later", http.StatusServiceUnavailable)
	}
	return err == nil
}
