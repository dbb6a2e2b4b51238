package options

import (
	"os"
	"strings"
)

// ownVariable reads the KNARR_ or K3S_ variable that sets the option.
func (o *option) ownVariable() (value given, set bool) {
	if o.commonEnv != "" {
		return given{}, false
	}
	return firstSet(o.variables())
}

// variable also reads the AWS_ variables. They are shared with other programs, so
// they count only where S3 is on and has no other access key.
func (l *loader) variable(opt *option) (value given, set bool) {
	s3 := l.Control.Snapshots.S3
	hasOtherKey := s3.AccessKey != "" && s3.AccessKey != os.Getenv("AWS_ACCESS_KEY_ID")
	if opt.commonEnv != "" && (!s3.Enable || hasOtherKey) {
		return given{}, false
	}
	return firstSet(opt.variables())
}

func firstSet(variables []string) (value given, set bool) {
	for _, name := range variables {
		if text := os.Getenv(name); strings.TrimSpace(text) != "" {
			return given{text, origin{source: "$" + name}}, true
		}
	}
	return given{}, false
}
