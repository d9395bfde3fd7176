package caddymodule

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	_ "github.com/caddyserver/caddy/v2/modules/standard"

	"github.com/botgate/botgate/internal/testkit"
)

var update = flag.Bool("update", false, "rewrite the golden JSON")

func adapt(caddyfile string) ([]byte, error) {
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt([]byte(caddyfile), map[string]any{"filename": "Caddyfile"})
	return config, err
}

// validateJSON does what caddy validate does.
func validateJSON(text []byte) error {
	config := caddy.Config{Logging: &caddy.Logging{Logs: map[string]*caddy.CustomLog{"default": {BaseLog: caddy.BaseLog{Level: "FATAL"}}}}}
	if err := json.Unmarshal(text, &config); err != nil {
		return err
	}
	return caddy.Validate(&config)
}

func validate(caddyfile string) error {
	config, err := adapt(caddyfile)
	if err != nil {
		return err
	}
	return validateJSON(config)
}

func TestEveryOptionAdaptsToItsJSONAndLoads(t *testing.T) {
	t.Chdir(testkit.Root())
	expectGolden(t, "testdata/formats/every-option")
	expectGolden(t, "testdata/formats/later-options")
}

func expectGolden(t *testing.T, name string) {
	golden := name + ".json"
	caddyfile := string(testkit.Read(t, name+".Caddyfile"))
	config, err := adapt(caddyfile)
	testkit.Must(t, err)
	var indented bytes.Buffer
	testkit.Must(t, json.Indent(&indented, append(config, '\n'), "", "  "))
	if *update {
		testkit.Must(t, os.WriteFile(golden, indented.Bytes(), 0o600))
	}
	testkit.Equal(t, "JSON", indented.String(), string(testkit.Read(t, golden)))
	testkit.Must(t, validateJSON(testkit.Read(t, golden)))

	windows, err := adapt("\ufeff" + strings.ReplaceAll(caddyfile, "\n", "\r\n"))
	testkit.Must(t, err)
	testkit.Equal(t, "JSON of the file as Windows saves it", string(windows), string(config))
}

// In these tables "|" starts a new line, and "!>" marks the one that is at fault.
func expectFault(t *testing.T, caddyfile string, want []string) {
	t.Helper()
	caddyfile = strings.ReplaceAll(caddyfile, "|", "\n")
	before, after, _ := strings.Cut(caddyfile, "!>")
	testkit.Fails(t, validate(before+after), append(want, fmt.Sprintf("Caddyfile:%d: ", strings.Count(before, "\n")+1))...)
}

func TestWrongDirectiveGivesLineCauseAndFix(t *testing.T) {
	for lines, want := range map[string][]string{
		"deny ai|!>deny gogglebot":         {`unknown bot "gogglebot"; did you mean "googlebot"?`},
		"!>throtle ai 1/s":                 {`did you mean "throttle"`},
		"!>mode watch":                     {"enforce, observe"},
		"!>mode":                           {`write "mode enforce|observe"`},
		"mode observe|!>mode enforce":      {"already set at Caddyfile:3"},
		"!>deny @nowhere ai":               {"define it"},
		"!>deny ai /shop*":                 {`write "deny /shop* <who>"`},
		"!>deny /shop*":                    {"say whom"},
		"!>throttle ai":                    {"such as 30/m"},
		"!>throttle ai 1/s {|status 403|}": {"429 or 503"},
		"!>deny ai {|status 200|}":         {"400 to 599"},
		"throttle ai 1/s {|!>burst 0|}":    {"at least 1"},
		"throttle ai 1/s {|!>per ip|}":     {"bot, operator, site"},
		"deny ai {|!>burst 2|}":            {"body, status"},
		"allow gptbot {|!>status 403|}":    {"takes no block"},
		"!>shed ai":                        {"latency", "concurrency"},
		"shed ai {|!>latency 5|}":          {"such as 500ms"},
		"!>challenge any {|over 5|}":       {"over: ", "such as 30/m"},
		"!>challenge any {|burst 5|}":      {"add \"over"},
		"!>challenge any {|status 403|}":   {"429 or 503"},
		"!>pass_lifetime 1s":               {"at least 1m"},
		"}|!>botgate {|publish_robots {|except Gogle-Extended|}":     {`did you mean "Google-Extended"`},
		"}|!>botgate_forward_auth apache|botgate {":                  {"nginx, traefik, caddy"},
		"}|botgate_forward_auth nginx {|!>site app:3000|}|botgate {": {"http://app:3000"},
		"!>max_refusal 49h":                                       {"at most 48h"},
		"!>robots_file missing.txt":                               {"missing.txt", "no such file"},
		"deny nobdy|!>allow slackbot":                             {"Caddyfile:3: ", "claimed+slackbot"},
		"}|@a botgate ai|!>@b botgate aii|respond @b a|botgate {": {`did you mean "ai"`},
		"}|!>botgate deny ai|botgate {":                           {"options go in a block"},
	} {
		expectFault(t, ":80 {|botgate {|"+lines+"|}|}", want)
	}
}

func TestWrongGlobalOptionGivesLineCauseAndFix(t *testing.T) {
	for lines, want := range map[string][]string{
		"!>offline yes":                                   {`write "offline"`},
		"!>resolvers udp://192.0.2.1":                     {"192.0.2.53:5353"},
		"!>refresh -1h":                                   {"positive duration"},
		"!>ranges gpt-bot a.json":                         {`did you mean "gptbot"`},
		"!>ranges gptbot missing.json":                    {"missing.json", "existing file"},
		"!>catalogue http://bots.example/a.toml":          {"HTTPS"},
		"}|servers {|!>trusted_proxies botgate cloudfare": {`"cloudflare"`},
		"!>ranges_dir missing":                            {"<list-id>"},
		"!>store localhost:6379":                          {"redis://"},
		"!>store redis://:{env.BOTGATE_UNSET}@localhost":  {"{env.BOTGATE_UNSET} is empty"},
		"!>bot {|}":                                       {"needs an id"},
		"!>bot acme {|user_agent Googlebot-Image|}":       {"matches the search crawler googlebot-image"},
		"!>bot unlisted":                                  {`is not "unlisted"`},
		"!>bot acme {|user_agent googlebot|}":             {"matches the search crawler googlebot"},
		"bot acme {|!>purpose serach|}":                   {`did you mean "search"`},
		"bot acme {|!>ranges 192.0.2.0/33|}":              {"not an address"},
		"bot acme {|!>ranges missing.txt|}":               {"missing.txt"},
		"bot acme {|!>rdns .*.example|}":                  {"not a host mask"},
		"bot acme {|!>signer http://a.example|}":          {"https://"},
		"signatures {|!>discover all|}":                   {"known, any"},
		"signatures {|!>allow_networks lan|}":             {"not an address"},
		"signatures {|!>keys https://a.example app.go|}":  {"not a JWK Set"},
		"signatures {|!>ca app.go|}":                      {"no PEM certificate"},
		"}|!>botgate {":                                   {"merge the two"},
	} {
		expectFault(t, "{|botgate {|"+lines+"|}|}|:80 {|botgate|}", want)
	}
}

func TestErrorPointsAtItsOwnFileThoughAnothersNameIsInItsWords(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	testkit.Write(t, dir, "directory/README", "")
	testkit.Write(t, dir, "certificate/README", "")
	testkit.Write(t, dir, "b.pem", "empty")
	expectFault(t, "{|botgate {|ranges_dir directory|signatures {|!>ca a.pem|}|}|}", []string{"no such file or directory"})
	expectFault(t, "{|botgate {|ranges_dir certificate|signatures {|!>ca b.pem|}|}|}", []string{"no PEM certificate"})
}

func TestWrongJSONIsRefusedLikeAWrongCaddyfile(t *testing.T) {
	for handler, want := range map[string]string{
		`"rules": [{"action": "deny", "who": ["bots"]}]`:                 "search crawlers",
		`"rules": [{"action": "block", "who": ["ai"]}]`:                  "unknown action",
		`"rules": [{"action": "deny", "who": ["ai"], "rate": "1/s"}]`:    "takes no rate",
		`"rules": [{"action": "allow", "who": ["gptbot"], "status": 1}]`: "takes no status",
		`"mode": "off"`:       "enforce, observe",
		`"max_refusal": "3d"`: "at most 48h",
	} {
		testkit.Fails(t, validateJSON([]byte(`{"apps": {"http": {"servers": {"a": {"routes": [{"handle": [{"handler": "botgate", `+handler+`}]}]}}}}}`)), want)
	}
	testkit.Fails(t, validateJSON([]byte(`{"apps": {"botgate": {"refresh": -1, "signatures": {"discover": "all"}}}}`)), "positive", "known, any")
}
