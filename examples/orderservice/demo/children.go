package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// A child says that it is ready, starts when its input is closed, and prints how
// many items it sold.

func raceAsChild(ctx context.Context, buy func(context.Context, string) error, sku string) error {
	fmt.Println("ready")
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	sold, err := race(ctx, buy, sku, buyers/processes)
	fmt.Println(sold)
	return err
}

type child struct {
	*exec.Cmd
	in  io.Closer
	out io.Reader
}

func raceChildren(ctx context.Context, sku string, locked bool) (total int64, err error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	children := make([]child, processes)
	for i := range children {
		children[i], err = startChild(ctx, sku, locked)
		if err != nil {
			return 0, err
		}
	}
	for _, c := range children {
		err = errors.Join(err, c.in.Close())
	}
	for _, c := range children {
		var sold int64
		_, scanErr := fmt.Fscanln(c.out, &sold)
		total += sold
		err = errors.Join(err, scanErr, c.Wait())
	}
	return total, err
}

func startChild(ctx context.Context, sku string, locked bool) (c child, err error) {
	self, err := os.Executable()
	if err != nil {
		return c, err
	}
	c.Cmd = exec.CommandContext(ctx, self, "-redis", *redisAddr, "-child", sku, fmt.Sprint("-child-locks=", locked))
	c.Stderr = os.Stderr
	if c.in, err = c.StdinPipe(); err != nil {
		return c, err
	}
	if c.out, err = c.StdoutPipe(); err != nil {
		return c, err
	}
	if err := c.Start(); err != nil {
		return c, err
	}
	_, err = fmt.Fscanln(c.out, new(string))
	return c, err
}
