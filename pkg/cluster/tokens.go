package cluster

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"path/filepath"

	"knarr/internal/atomicfile"
	"knarr/internal/token"
	"knarr/pkg/daemons/config"
)

func ensureTokens(control *config.Control, serverCA []byte, established bool) error {
	files := control.Runtime
	hash := token.HashCA(serverCA)
	secret, err := serverSecret(control, hash, established)
	if err != nil {
		return err
	}
	forAgents, err := agentSecret(control, secret)
	if err != nil {
		return err
	}
	return errors.Join(
		writeToken(files.TokenFile, token.Token{CAHash: hash, User: token.ServerUser, Secret: secret}),
		writeToken(files.AgentTokenFile, token.Token{CAHash: hash, User: token.AgentUser, Secret: forAgents}),
		atomicfile.Symlink(files.TokenFile, filepath.Join(control.ServerDir(), "node-token")),
	)
}

func serverSecret(control *config.Control, caHash string, established bool) (string, error) {
	path := control.Runtime.TokenFile
	stored, readErr := token.Read(path)
	if readErr == nil && stored.CAHash == "" && established {
		readErr = fmt.Errorf("%s is damaged", path)
	}
	if control.Token == "" {
		switch {
		case readErr == nil:
			return stored.Secret, nil
		case established:
			return "", fmt.Errorf("%w: restore it from a backup, or start once with --token and the cluster's token", readErr)
		}
		return token.NewSecret(), nil
	}

	given, err := token.Parse(control.Token)
	switch {
	case err != nil:
		return "", err
	case given.CAHash != "" && given.CAHash != caHash:
		return "", errors.New("the token names another cluster's CA: to start a new cluster, give only the secret after its last colon")
	case established && readErr == nil && given.Secret != stored.Secret:
		return "", fmt.Errorf("the token differs from the one this cluster was created with: leave it out, or use the one in %s", path)
	}
	return given.Secret, nil
}

// agentSecret returns the secret that joins agents only. The derived one does
// not reveal the server's.
func agentSecret(control *config.Control, serverSecret string) (string, error) {
	if control.AgentToken == "" {
		mac := hmac.New(sha256.New, []byte(serverSecret))
		mac.Write([]byte("knarr agent token"))
		return hex.EncodeToString(mac.Sum(nil)[:16]), nil
	}
	given, err := token.Parse(control.AgentToken)
	if err == nil && given.Secret == serverSecret {
		err = errors.New("the agent token is the same as the server's, so it would give agents a server's rights: change it, or leave it out")
	}
	return given.Secret, err
}

func writeToken(path string, value token.Token) error {
	return atomicfile.Write(path, []byte(value.Encode()+"\n"), 0o600)
}
