package options

import (
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for arguments, want := range map[string]CloudControllers{
		"": {true, true}, "secure-port=0": {true, true}, "controllers=*,-route": {true, true},
		"controllers=*,-service": {Nodes: true}, "--controllers=-cloud-node-controller,*": {Services: true},
		"controllers=service-lb-controller,-service": {Services: true}, "controllers=-service": {},
	} {
		if got, err := ParseCloudControllers(strings.Fields(arguments)); err != nil || got != want {
			t.Errorf("%q: got %+v, %v; want %+v", arguments, got, err, want)
		}
	}
	for _, argument := range []string{"secure-port=10258", "controllers=route", "controllers=-*", "controllers=a,,b"} {
		if _, err := ParseCloudControllers([]string{argument}); err == nil {
			t.Errorf("%s was accepted", argument)
		}
	}
}
