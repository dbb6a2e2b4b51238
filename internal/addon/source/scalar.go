package source

import (
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

var decimal = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)

// scalar follows YAML 1.1, as kubectl does; the parser's own values follow 1.2.
func scalar(node *yaml.Node) (any, error) {
	if node.Style == 0 {
		return plainScalar(node.Value)
	}
	if node.Style&yaml.TaggedStyle == 0 {
		return node.Value, nil
	}
	switch node.Tag {
	case "!!binary":
		raw, err := base64.StdEncoding.DecodeString(node.Value)
		if err != nil {
			return nil, errors.New("the !!binary value is not base64")
		}
		return string(raw), nil
	case "!!null", "!!bool", "!!int", "!!float":
		value, err := plainScalar(node.Value)
		if _, isText := value.(string); isText {
			return nil, fmt.Errorf("the value is not a %s", node.Tag)
		}
		return value, err
	}
	return node.Value, nil
}

func plainScalar(text string) (any, error) {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return nil, nil
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, nil
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, nil
	case ".nan", ".NaN", ".NAN", ".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF", "-.inf", "-.Inf", "-.INF":
		return nil, errors.New("the value is not a finite number: put quotes around it")
	}
	switch first := text[0]; {
	case first == '.':
		if number, err := strconv.ParseFloat(text, 64); err == nil {
			return number, nil
		}
	case first == '+' || first == '-' || '0' <= first && first <= '9':
		digits := strings.ReplaceAll(text, "_", "")
		if number, err := strconv.ParseInt(digits, 0, 64); err == nil {
			return number, nil
		}
		if number, err := strconv.ParseUint(digits, 0, 64); err == nil {
			return number, nil
		}
		if number, err := strconv.ParseFloat(digits, 64); err == nil && decimal.MatchString(digits) {
			return number, nil
		}
	}
	return text, nil
}
