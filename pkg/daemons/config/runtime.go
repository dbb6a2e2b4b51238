package config

import "path/filepath"

// ControlRuntimeBootstrap locates the credentials that define a cluster. They
// are made once and cannot be regenerated.
type ControlRuntimeBootstrap struct {
	ServerCA           string
	ServerCAKey        string
	ClientCA           string
	ClientCAKey        string
	RequestHeaderCA    string
	RequestHeaderCAKey string
	ETCDServerCA       string
	ETCDServerCAKey    string
	ETCDPeerCA         string
	ETCDPeerCAKey      string
	// ServiceKey signs service account tokens.
	ServiceKey string
	// IPSECKey holds the ipsec backend's pre-shared key.
	IPSECKey string
}

// ControlRuntime locates a server's credentials. Those outside the bootstrap
// part are regenerated when missing or damaged.
type ControlRuntime struct {
	ControlRuntimeBootstrap

	// TLSDir holds a NAME.crt and NAME.key for each component.
	TLSDir string

	TokenFile      string
	AgentTokenFile string

	// EncryptionConfig holds the keys that encrypt Secrets.
	EncryptionConfig string

	KubeConfigAdmin      string
	KubeConfigSupervisor string
	KubeConfigController string
	KubeConfigScheduler  string
}

func (r *ControlRuntime) setDefaults(serverDir string) {
	setDefault(&r.TLSDir, filepath.Join(serverDir, "tls"))
	for field, name := range map[*string]string{
		&r.ServerCA:           "server-ca.crt",
		&r.ServerCAKey:        "server-ca.key",
		&r.ClientCA:           "client-ca.crt",
		&r.ClientCAKey:        "client-ca.key",
		&r.RequestHeaderCA:    "request-header-ca.crt",
		&r.RequestHeaderCAKey: "request-header-ca.key",
		&r.ETCDServerCA:       "etcd/server-ca.crt",
		&r.ETCDServerCAKey:    "etcd/server-ca.key",
		&r.ETCDPeerCA:         "etcd/peer-ca.crt",
		&r.ETCDPeerCAKey:      "etcd/peer-ca.key",
		&r.ServiceKey:         "service.key",
	} {
		setDefault(field, filepath.Join(r.TLSDir, name))
	}
	for field, name := range map[*string]string{
		&r.IPSECKey:             "cred/ipsec.psk",
		&r.EncryptionConfig:     "cred/encryption-config.json",
		&r.TokenFile:            "token",
		&r.AgentTokenFile:       "agent-token",
		&r.KubeConfigAdmin:      "cred/admin.kubeconfig",
		&r.KubeConfigSupervisor: "cred/supervisor.kubeconfig",
		&r.KubeConfigController: "cred/controller.kubeconfig",
		&r.KubeConfigScheduler:  "cred/scheduler.kubeconfig",
	} {
		setDefault(field, filepath.Join(serverDir, name))
	}
}
