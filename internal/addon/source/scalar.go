package source

import (
	"errors"
	"fmt"
	"math"

	"go.yaml.in/yaml/v3"
)

// scalar gives the value that kubectl would. Errors never quote it, as it may be a secret.
func scalar(node *yaml.Node) (any, error) {
	tag := node.ShortTag()
	if node.Style == 0 || tag == "!!bool" {
		// kubectl follows YAML 1.1, which has more booleans than the parser's 1.2.
		switch node.Value {
		case "y", "Y", "yes", "Yes", "YES", "on", "On", "ON":
			return true, nil
		case "n", "N", "no", "No", "NO", "off", "Off", "OFF":
			return false, nil
		}
	}
	switch tag {
	case "!!null", "!!bool", "!!int", "!!float", "!!binary":
	default:
		// Timestamps stay text too.
		return node.Value, nil
	}
	var value any
	err := node.Decode(&value)
	switch number, _ := value.(float64); {
	case err != nil && tag == "!!binary":
		return nil, errors.New("the !!binary value is not base64")
	case err != nil:
		return nil, fmt.Errorf("the value is not a %s", tag)
	case math.IsNaN(number) || math.IsInf(number, 0):
		return nil, errors.New("the value is not a finite number: put quotes around it")
	}
	return value, nil
}
