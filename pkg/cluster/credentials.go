package cluster

import (
	"crypto"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"strings"

	"knarr/internal/atomicfile"
	"knarr/internal/pki"
	"knarr/internal/textfile"
	"knarr/pkg/daemons/config"
)

// ensureCredentials creates what is absent, unless the cluster is established:
// a new CA would then lock out every node and user.
func ensureCredentials(control *config.Control, established bool) error {
	files := control.Runtime
	if err := os.MkdirAll(files.TLSDir, 0o700); err != nil {
		return err
	}
	serverCA, err := ensureKeys(files.ControlRuntimeBootstrap, established)
	if err != nil {
		return fmt.Errorf("%w. knarr never replaces a CA or the service account key, since nodes, users and pods rely on them: "+
			"restore the file from a backup of %s", err, files.TLSDir)
	}
	return errors.Join(ensureTokens(control, serverCA.PEM, established), ensureIPSECKey(control))
}

// ensureIPSECKey may replace a lost key, since nodes fetch it whenever it changes.
func ensureIPSECKey(control *config.Control) error {
	const keyBytes = 48
	if control.FlannelBackend != config.FlannelBackendIPSEC {
		return nil
	}
	if control.IPSECPSK == "" {
		stored, _ := textfile.Read(control.Runtime.IPSECKey, 4096)
		control.IPSECPSK = strings.TrimSpace(string(stored))
		if len(control.IPSECPSK) < 2*keyBytes {
			key := make([]byte, keyBytes)
			rand.Read(key)
			control.IPSECPSK = hex.EncodeToString(key)
		}
	}
	return atomicfile.Write(control.Runtime.IPSECKey, []byte(control.IPSECPSK), 0o600)
}

func ensureKeys(files config.ControlRuntimeBootstrap, established bool) (serverCA *pki.CA, err error) {
	if _, err := loadOrCreateKey(files.ServiceKey, established); err != nil {
		return nil, err
	}
	if _, err := ensureCA("knarr-client-ca", files.ClientCA, files.ClientCAKey, established); err != nil {
		return nil, err
	}
	if _, err := ensureCA("knarr-request-header-ca", files.RequestHeaderCA, files.RequestHeaderCAKey, established); err != nil {
		return nil, err
	}
	return ensureCA("knarr-server-ca", files.ServerCA, files.ServerCAKey, established)
}

// ensureCA writes the key first, so an interrupted first start can be resumed.
func ensureCA(name, certPath, keyPath string, established bool) (*pki.CA, error) {
	if !established && !exists(certPath) {
		key, err := loadOrCreateKey(keyPath, established)
		if err != nil {
			return nil, err
		}
		if err := pki.CreateCA(certPath, name, key); err != nil {
			return nil, err
		}
	}
	return pki.LoadCA(certPath, keyPath)
}

func loadOrCreateKey(path string, established bool) (crypto.Signer, error) {
	if established || exists(path) {
		return pki.LoadKey(path)
	}
	return pki.CreateKey(path)
}
