package volume

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/hashicorp/yamux"

	"knarr/internal/base/logging"
	"knarr/internal/base/retry"
)

// After a Request with Transfer and its Reply, the connection carries streams. The server opens one,
// for the Job and its Result. The node opens the others, for restic's HTTP requests.

const (
	maxJobBytes = 4 << 20
	// patience bounds each step that needs no work from the other side.
	patience = 2 * time.Minute
)

// Dialer connects to a service of a node.
type Dialer func(node, service string) (net.Conn, error)

func streamSettings() *yamux.Config {
	config := yamux.DefaultConfig()
	// The tunnel below notices a peer that has gone.
	config.EnableKeepAlive, config.ConnectionWriteTimeout, config.LogOutput = false, patience, io.Discard
	return config
}

func discardedLog() *log.Logger { return slog.NewLogLogger(slog.DiscardHandler, slog.LevelError) }

// abortable interrupts its reader when it is closed, which a stream of the tunnel does not.
type abortable struct{ net.Conn }

func (a abortable) Close() error { return errors.Join(a.SetDeadline(time.Now()), a.Conn.Close()) }

// Send has a node carry out a job. What the node itself reports is a permanent error, unlike a lost connection.
func (dial Dialer) Send(ctx context.Context, node string, job Job, repositories http.Handler) (Result, error) {
	conn, err := dial(node, Service)
	if err != nil {
		return Result{}, err
	}
	conn = abortable{conn}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	result, err := exchange(conn, job, repositories)
	switch {
	case ctx.Err() != nil:
		return Result{}, context.Cause(ctx)
	case err != nil:
		return Result{}, fmt.Errorf("the connection to the node %s was lost: %w", node, err)
	case result.Error != "":
		return Result{}, retry.Permanent(fmt.Errorf("on %s: %.1000s", node, logging.OneLine(result.Error)))
	}
	return result, nil
}

func exchange(conn net.Conn, job Job, repositories http.Handler) (result Result, err error) {
	reply, err := askForTransfer(conn)
	if err != nil || reply.Error != "" {
		return Result{Error: reply.Error}, err
	}
	mux, err := yamux.Client(conn, streamSettings())
	if err != nil {
		return result, err
	}
	defer mux.Close()
	server := &http.Server{Handler: repositories, ReadHeaderTimeout: patience, ErrorLog: discardedLog()}
	defer server.Close()
	// Serve fails only once the connection has ended.
	go func() { _ = server.Serve(mux) }()
	control, err := mux.Open()
	if err == nil {
		err = json.NewEncoder(control).Encode(job)
	}
	if err == nil {
		err = json.NewDecoder(io.LimitReader(control, maxJobBytes)).Decode(&result)
	}
	return result, err
}

// askForTransfer leaves no byte unread on either side: the request has no newline, and the reply ends with one.
func askForTransfer(conn net.Conn) (reply Reply, err error) {
	request, err := json.Marshal(Request{Transfer: true})
	if err := errors.Join(err, conn.SetDeadline(time.Now().Add(patience))); err != nil {
		return reply, err
	}
	if _, err := conn.Write(request); err != nil {
		return reply, err
	}
	line, err := bufio.NewReader(io.LimitReader(conn, MaxMessageBytes)).ReadBytes('\n')
	if err != nil {
		return reply, err
	}
	return reply, errors.Join(json.Unmarshal(line, &reply), conn.SetDeadline(time.Time{}))
}

// Worker carries out a job. Its context ends when the server has gone.
type Worker func(ctx context.Context, job Job, repositories http.Handler) (Result, error)

// Receive is the node's end, once it has read a Request with Transfer.
func Receive(ctx context.Context, conn net.Conn, work Worker) error {
	if err := json.NewEncoder(conn).Encode(Reply{}); err != nil {
		return err
	}
	mux, err := yamux.Server(abortable{conn}, streamSettings())
	if err != nil {
		return err
	}
	defer mux.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		<-mux.CloseChan()
		cancel(errors.New("the server has gone"))
	}()
	control, err := mux.AcceptStreamWithContext(ctx)
	if err != nil {
		return err
	}
	var job Job
	if err := json.NewDecoder(io.LimitReader(control, maxJobBytes)).Decode(&job); err != nil {
		return err
	}
	result, err := work(ctx, job, proxyOver(mux))
	if ctx.Err() != nil {
		// A node that is stopping has not failed, and the server asks again.
		return context.Cause(ctx)
	} else if err != nil {
		result = Result{Error: err.Error()}
	}
	if err := json.NewEncoder(control).Encode(result); err != nil {
		return err
	}
	// The server closes the connection once it has the result.
	retry.Pause(ctx, patience)
	return nil
}

func proxyOver(mux *yamux.Session) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			request.Out.URL.Scheme, request.Out.URL.Host = "http", "server"
		},
		Transport: &http.Transport{
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return mux.Open() },
			DisableCompression: true,
		},
		ErrorLog: discardedLog(),
	}
}
