package adapt

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"knarr/internal/addon/live"
	"knarr/internal/addon/podsettings"
)

// Redact removes secret values from a message, in the forms in which the API, a webhook or the kubelet may quote them.
func Redact(message string, secrets ...[]string) string {
	var forms []string
	for _, secret := range slices.Concat(secrets...) {
		for _, text := range append(strings.Split(secret, "\n"), secret, podsettings.Literal(secret)) {
			text = strings.TrimSpace(text)
			// Encoding a string cannot fail.
			inJSON, _ := json.Marshal(text)
			inGo := strconv.Quote(text)
			forms = append(forms, text, inGo[1:len(inGo)-1], string(inJSON[1:len(inJSON)-1]))
		}
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	// Of two forms that start at the same place, the replacer takes the first.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, form := range forms {
		if form != "" {
			pairs = append(pairs, form, live.Hidden)
		}
	}
	if len(pairs) == 0 {
		return message
	}
	return strings.NewReplacer(pairs...).Replace(message)
}
