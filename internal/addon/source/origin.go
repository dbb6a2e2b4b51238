package source

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"syscall"
)

// ReadSame reports whether what was read from one of Inputs is now the content of name in dir.
// Where a link leads now says nothing about where it led then.
func (f *File) ReadSame(input string, dir *os.Root, name string) bool {
	digest, hadContent := f.digests[input]
	if !hadContent {
		return true
	}
	file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return false
	}
	sum := sha256.New()
	_, err = io.Copy(sum, io.LimitReader(file, maxFileBytes+1))
	return err == nil && hex.EncodeToString(sum.Sum(nil)) == digest
}
