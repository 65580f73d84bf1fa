package text

import "testing"

func TestPlainLeavesNothingForATerminalToActOn(t *testing.T) {
	if got, want := Plain("é a\x1b[2J\t\n\u202e"), `é a\x1b[2J\t\n\u202e`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestClipKeepsCharactersWhole(t *testing.T) {
	if got := Clip("ééééé", 8); got != "éé..." {
		t.Errorf("got %q", got)
	}
}
