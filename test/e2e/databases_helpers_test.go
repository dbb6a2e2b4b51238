//go:build e2e

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"knarr/test/lab"
)

const (
	databasePassword = "hunter2-db"
	databasePEM      = "/opt/db/tls.pem"
)

// installUnpacked gives a host the programs that `make test` has unpacked under a name.
func installUnpacked(t *testing.T, host *lab.Host, name string) {
	t.Helper()
	pack := exec.Command("sh", "-c",
		`find . ! -type d \( -path './usr/*' -o -path './lib/*.so*' \) ! -path './usr/share/doc/*' `+
			`! -path './usr/share/locale/*' ! -path '*/bitcode/*' | tar -c -T -`)
	pack.Dir = filepath.Join(os.Getenv("KNARR_TEST_SERVICES"), name)
	archive, err := pack.Output()
	if err != nil {
		t.Fatalf("pack %s, which `make test` puts in KNARR_TEST_SERVICES: %v", name, err)
	}
	unpack := lab.Command{Args: strings.Fields("tar -x --keep-directory-symlink --no-overwrite-dir -C /"),
		Stdin: string(archive)}
	assertSucceeded(t, host.RunCommand(unpack))
}

// databaseServer describes a real one that takes only TLS. Its scripts run in /opt/db.
type databaseServer struct {
	name, kind   string
	setUp, serve string
	// endpoint has HOST for the address.
	endpoint string
	// current prints the values that are current, readably enough for a search.
	current string
	// oldVault prints 1000 if a SQL database has no earlier value of the vault.
	oldVault string
	// aside is in what a restore says of the old data.
	aside string
}

func databaseServers() []databaseServer {
	const postgres, latest = "/usr/lib/postgresql/*/bin/", " FROM kine WHERE id IN (SELECT MAX(id) FROM kine GROUP BY name)"
	const oldVault = "SELECT COUNT(*) + 1000 FROM kine WHERE name = '/knarr/vault' AND old_value IS NOT NULL"
	return []databaseServer{{
		name: "postgresql", kind: "PostgreSQL", aside: "kept in the table kine_old_",
		setUp: "echo " + databasePassword + " >password; " + postgres + "initdb -N -U knarr --pwfile=password -D data; " +
			"printf 'local all all trust\\nhostssl all all all scram-sha-256\\n' >data/pg_hba.conf",
		serve: postgres + "postgres -D data -h '*' -k /opt/db -c jit=off -c ssl=on -c ssl_cert_file=" + databasePEM +
			" -c ssl_key_file=" + databasePEM,
		endpoint: "postgres://knarr:" + databasePassword + "@HOST:5432/Cluster",
		current:  postgres + `psql -h /opt/db -U knarr -At cluster -c "SELECT encode(value, 'escape')` + latest + `"`,
		oldVault: postgres + `psql -h /opt/db -U knarr -At cluster -c "` + oldVault + `"`,
	}, {
		name: "mariadb", kind: "MySQL", aside: "kept in the table kine_old_",
		setUp: "mariadb-install-db --no-defaults --datadir=/opt/db/data --auth-root-authentication-method=normal " +
			"--skip-test-db --skip-name-resolve --force; " +
			`echo "GRANT ALL ON *.* TO knarr IDENTIFIED BY '` + databasePassword + `' REQUIRE SSL;" >init.sql`,
		serve: "/usr/sbin/mariadbd --no-defaults --datadir=/opt/db/data --socket=/opt/db/socket --skip-name-resolve " +
			"--init-file=/opt/db/init.sql " +
			"--ssl-cert=" + databasePEM + " --ssl-key=" + databasePEM,
		endpoint: "mysql://knarr:" + databasePassword + "@tcp(HOST:3306)/cluster",
		current:  `mariadb --no-defaults -S /opt/db/socket -u root cluster -e "SELECT value` + latest + `"`,
		oldVault: `mariadb --no-defaults -NS /opt/db/socket -u root cluster -e "` + oldVault + `"`,
	}, {
		name: "etcd", kind: "external etcd", aside: "before-restore-",
		serve: "etcd --data-dir=data --listen-client-urls=https://0.0.0.0:2379,http://127.0.0.1:2378 " +
			"--advertise-client-urls=https://HOST:2379 " +
			"--client-cert-auth --trusted-ca-file=ca.pem --cert-file=" + databasePEM + " --key-file=" + databasePEM,
		endpoint: "https://HOST:2379",
		current:  "ETCDCTL_API=3 etcdctl --endpoints=127.0.0.1:2378 get --prefix /",
	}}
}

func asNobody(script string) []string {
	return []string{"setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "sh", "-ec", "cd /opt/db; " + script}
}

// install returns the server's certificate, which also signs for its clients.
func (d databaseServer) install(t *testing.T, host *lab.Host) selfSigned {
	t.Helper()
	installUnpacked(t, host, d.name)
	identity := newSelfSigned(t, time.Now(), host.IP)
	host.WriteFile("/opt/db/ca.pem", identity.cert)
	host.WriteFile(databasePEM, identity.cert+identity.key)
	host.Run("sh", "-ec", "chmod 600 "+databasePEM+"; chown -R nobody /opt/db")
	host.Run(asNobody(d.setUp)...)
	return identity
}

func (d databaseServer) start(host *lab.Host) *lab.Process {
	return host.Start(asNobody("exec " + strings.ReplaceAll(d.serve, "HOST", host.IP))...)
}
