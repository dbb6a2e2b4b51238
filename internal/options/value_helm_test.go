package options

import (
	"strings"
	"testing"
)

func TestImagePrecedence(t *testing.T) {
	for _, test := range []struct {
		image, want string
		extra       []string
	}{
		{want: BuiltinHelmImage},
		{image: "own", want: "own"},
		{image: "own", extra: []string{"--default-job-image=other"}, want: "other"},
	} {
		got, err := ParseHelmJob(test.image, test.extra)
		if err != nil || got.Image != test.want || got.Resources != nil || got.Tolerations != nil {
			t.Errorf("%+v: got %+v, %v", test, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for entry, want := range map[string]string{
		"threads=4":                     `"threads"`,
		`job-tolerations={"key":"a"}`:   "job-tolerations",
		`job-tolerations=[{"kee":"a"}]`: "kee",
		`job-resources={"limit":{}}`:    "limit",
	} {
		if _, err := ParseHelmJob("", []string{entry}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s in it", entry, err, want)
		}
	}
}
