package registries

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"os"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"knarr/internal/base/textfile"
)

func (r *reader) login(node *yaml.Node) Login {
	fields := r.fields(node, "username", "password", "auth", "identity_token")
	login := Login{
		Username:      r.credential(fields, "username"),
		Password:      r.credential(fields, "password"),
		IdentityToken: r.credential(fields, "identity_token"),
	}
	if encoded := strings.Join(strings.Fields(r.text(fields["auth"])), ""); encoded != "" && login.Username == "" {
		decoded, err := base64.StdEncoding.DecodeString(encoded)
		var found bool
		// Without -n, echo leaves a newline in it.
		login.Username, login.Password, found = strings.Cut(strings.TrimRight(string(decoded), "\r\n"), ":")
		if err != nil || !found {
			r.fail(fields["auth"], "auth must be the base64 of USER:PASSWORD")
		}
	}
	if login.Username == "" && login.Password != "" {
		r.fail(node, "a password needs a username")
	}
	return login
}

// credential looks for what copying from a web page or a block scalar adds to a value.
func (r *reader) credential(fields map[string]*yaml.Node, key string) string {
	text := r.text(fields[key])
	invisible := func(char rune) bool { return unicode.IsSpace(char) || !unicode.IsGraphic(char) }
	if r.strict && strings.TrimFunc(text, invisible) != text {
		r.fail(fields[key], "the "+key+" starts or ends with a space, a line break or an invisible character: "+
			"retype it. If that is part of the login, give auth, the base64 of USER:PASSWORD, instead")
	}
	return text
}

func (r *reader) tls(node *yaml.Node) TLS {
	fields := r.fields(node, "ca_file", "cert_file", "key_file", "insecure_skip_verify")
	skip := strings.ToLower(r.text(fields["insecure_skip_verify"]))
	settings := TLS{
		CAFile:     r.file(fields["ca_file"]),
		CertFile:   r.file(fields["cert_file"]),
		KeyFile:    r.file(fields["key_file"]),
		SkipVerify: slices.Contains([]string{"true", "yes", "on"}, skip),
	}
	if !settings.SkipVerify && !slices.Contains([]string{"", "false", "no", "off"}, skip) {
		r.fail(fields["insecure_skip_verify"], "insecure_skip_verify is true or false")
	}
	if settings.CAFile != "" && !x509.NewCertPool().AppendCertsFromPEM(r.pem(fields["ca_file"], settings.CAFile)) {
		r.fail(fields["ca_file"], settings.CAFile+" holds no PEM certificate: "+
			"save it as plain ASCII, with no byte order mark")
	}
	if settings.CertFile == "" && settings.KeyFile != "" {
		r.fail(fields["key_file"], "key_file needs a cert_file")
	} else if settings.CertFile != "" {
		at := fields["cert_file"]
		cert, key := r.pem(at, settings.CertFile), r.pem(at, cmp.Or(settings.KeyFile, settings.CertFile))
		if _, err := tls.X509KeyPair(cert, key); err != nil {
			r.fail(at, "cert_file and key_file are not a PEM certificate and its key: "+err.Error())
		}
	}
	return settings
}

// pem returns the bytes as containerd will see them.
func (r *reader) pem(at *yaml.Node, path string) (content []byte) {
	// This refuses pipes, devices and huge files.
	_, err := textfile.Read(path, 4*maxFileBytes)
	if err == nil {
		content, err = os.ReadFile(path)
	}
	if err != nil {
		r.fail(at, err.Error())
	}
	return content
}
