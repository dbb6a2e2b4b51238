package cluster

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"knarr/internal/base/atomicfile"
	"knarr/internal/base/pki"
	"knarr/internal/base/textfile"
	"knarr/internal/store/vault"
	"knarr/pkg/daemons/config"
)

const maxCredentialBytes = 1 << 20

// authorities are the CAs, by their paths below tls/ without the extension.
func authorities(control *config.Control) map[string]pki.Pair {
	files := control.Runtime
	return map[string]pki.Pair{
		"server-ca":         {Cert: files.ServerCA, Key: files.ServerCAKey},
		"client-ca":         {Cert: files.ClientCA, Key: files.ClientCAKey},
		"request-header-ca": {Cert: files.RequestHeaderCA, Key: files.RequestHeaderCAKey},
		"etcd/server-ca":    {Cert: files.ETCDServerCA, Key: files.ETCDServerCAKey},
		"etcd/peer-ca":      {Cert: files.ETCDPeerCA, Key: files.ETCDPeerCAKey},
	}
}

// sharedFiles locates what the vault holds.
func sharedFiles(control *config.Control) map[string]string {
	paths := map[string]string{vault.ServiceKey: control.Runtime.ServiceKey}
	for name, files := range authorities(control) {
		paths[name+".crt"], paths[name+".key"] = files.Cert, files.Key
	}
	return paths
}

// takeRenewedCAs gives the cluster a CA certificate that the user has extended.
func takeRenewedCAs(control *config.Control, state *vault.State) {
	if state.Rotation.InProgress() {
		// The files hold two CAs.
		return
	}
	for name, files := range authorities(control) {
		own, ownErr := pki.LoadCA(files.Cert, files.Key)
		shared, sharedErr := certutil.ParseCertsPEM(state.Files[name+".crt"])
		if ownErr == nil && sharedErr == nil && own.Chain[0].NotAfter.After(shared[0].NotAfter) &&
			bytes.Equal(own.Chain[0].RawSubjectPublicKeyInfo, shared[0].RawSubjectPublicKeyInfo) {
			state.Files[name+".crt"] = own.PEM
		}
	}
}

func ensureIPSECKey(control *config.Control, state *vault.State) {
	if control.IPSECPSK != "" {
		state.IPSECPSK = control.IPSECPSK
	} else if state.IPSECPSK == "" {
		state.IPSECPSK = hex.EncodeToString(append(vault.NewKey(), vault.NewKey()[:16]...))
	}
}

func ipsecKey(control *config.Control, state vault.State) string {
	if !control.HasIPSecKey() {
		return ""
	}
	return state.IPSECPSK
}

// Install gives the server's files the cluster's credentials and settings.
// A CA or key that differs is moved aside.
func Install(log *slog.Logger, control *config.Control, state vault.State) error {
	keyring := KeyringOf(control, state)
	// The tokens pin the CA that this server signs with.
	state.Files = keyring.Signing
	problems := []error{
		os.MkdirAll(control.Runtime.TLSDir, 0o700), state.Settings.Remember(control), writeTokens(control, state),
	}
	if key := ipsecKey(control, state); key != "" {
		problems = append(problems, atomicfile.Write(control.Runtime.IPSECKey, []byte(key), 0o600))
	}
	aside := filepath.Join(control.ServerDir(), "tls-old-"+timestamp())
	for name, path := range sharedFiles(control) {
		own, _ := textfile.Read(path, maxCredentialBytes)
		if atomicfile.Exists(path) && !bytes.Equal(own, keyring.File(name)) {
			if err := atomicfile.Move(path, filepath.Join(aside, name)); err != nil {
				return err
			}
			log.Warn(fmt.Sprintf("%s was not the cluster's, so the datastore's copy replaces it; it is now in %s",
				path, aside))
		}
		problems = append(problems, atomicfile.Write(path, keyring.File(name), modeOf(name)))
	}
	return errors.Join(append(problems, keyring.Save(control))...)
}

func modeOf(name string) fs.FileMode {
	if filepath.Ext(name) == ".crt" {
		return 0o644
	}
	return 0o600
}

func timestamp() string { return time.Now().UTC().Format("20060102T150405Z") }
