// Package volumes makes and deletes the directories of local volumes when a
// server asks. It has no access to the API.
package volumes

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"

	"knarr/internal/retry"
	"knarr/internal/tunnel"
	"knarr/internal/volume"
)

// Serve answers requests about the volumes in root until ctx ends.
func Serve(ctx context.Context, root string) error {
	listener, err := tunnel.ListenService(volume.Service)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go answer(conn, root)
	}
}

func answer(conn net.Conn, root string) {
	defer conn.Close()
	var request volume.Request
	var reply volume.Reply
	err := json.NewDecoder(io.LimitReader(conn, volume.MaxMessageBytes)).Decode(&request)
	switch {
	case err != nil:
	case request.Create != "":
		reply.Path, err = create(root, request.Volume, request.Create)
	case request.Delete != "":
		err = remove(root, request.Volume, request.Delete)
	default:
		err = errors.New("this node does not know the request: upgrade it")
	}
	if err != nil {
		reply = volume.Reply{Error: err.Error(), Refused: retry.IsPermanent(err)}
	}
	// A server that gets no reply asks again.
	_ = json.NewEncoder(conn).Encode(reply)
}
