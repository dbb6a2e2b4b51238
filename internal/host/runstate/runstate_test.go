package runstate

import "testing"

func TestReady(t *testing.T) {
	up, starting, silent := Child{Ready: true}, Child{}, Child{Ready: true, Silence: "it is stopped"}
	for _, c := range []struct {
		state State
		want  bool
	}{
		{State{Running: true, Children: []Child{up, up}}, true},
		{State{Running: true, Children: []Child{up, starting}}, false},
		{State{Running: true, Children: []Child{up, silent}}, false},
		{State{Running: true}, false},
		{State{Children: []Child{up}}, false},
	} {
		if got := c.state.Ready(); got != c.want {
			t.Errorf("%+v: got %t", c.state, got)
		}
	}
}
