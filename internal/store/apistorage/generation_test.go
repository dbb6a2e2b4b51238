package apistorage

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/storage"
)

// undecodable fails every list, and keeps the context on which its stream would wait.
type undecodable struct {
	storage.Interface
	stream context.Context
}

func (u *undecodable) GetList(ctx context.Context, _ string, _ storage.ListOptions, _ runtime.Object) error {
	u.stream = ctx
	return errors.New("cannot decode")
}

func TestAFailedListEndsItsStream(t *testing.T) {
	store := &undecodable{}
	err := (&source{Interface: store}).GetList(context.Background(), "/pods/", storage.ListOptions{}, nil)
	if err == nil || store.stream.Err() == nil {
		t.Errorf("the list gave %v, and its stream's context %v", err, store.stream.Err())
	}
}
