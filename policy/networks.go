package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/language"

	"github.com/botgate/botgate/internal/netaddr/geo"
	"github.com/botgate/botgate/internal/text/suggest"
	"github.com/botgate/botgate/verify"
)

// This file holds the selector words that ask where a client is.
//
// Their answer may be unknown. A term needs a yes, and an exception makes do
// with "unknown". So what is not known refuses nobody, and allows nobody.

// Location says where a client is. It looks an address up only when it is asked.
type Location interface {
	Place() geo.Place
	InNetwork(name string) (isIn, isSure bool)
}

// anywhere is the Location of the made-up clients on which rules are tried as
// they load. It fits every term, and no exception.
type anywhere struct{ Location }

// Networks is what a configuration knows about addresses.
type Networks struct {
	HasGeo bool
	// Names are those of the owner's networks, in order.
	Names []string
}

// Field is one of the things that a geo database may know.
type Field string

// The fields.
const (
	ASNField     Field = "autonomous systems"
	CountryField Field = "countries"
)

// FreeSource returns the URL of a database that has the field, and needs no account.
func (f Field) FreeSource() string {
	const release = "https://github.com/sapics/ip-location-db/releases/download/latest/"
	if f == ASNField {
		return release + "origin-asn.mmdb"
	}
	return release + "user-country.mmdb"
}

// networkWord is a selector word that asks where the client is.
type networkWord struct {
	ask func(Location) (isIn, isSure bool)
	// needs is empty for a word that needs no database.
	needs Field
	// carriesPeople means that a rule which refuses by the word gets a warning.
	carriesPeople bool
}

func (w networkWord) holds(location Location, use Use) bool {
	switch location.(type) {
	case nil:
		return use == toExcept
	case anywhere:
		return use != toExcept
	}
	isIn, isSure := w.ask(location)
	return isIn || !isSure && use == toExcept
}

// hostingProviders are the autonomous systems of large hosting providers. Cloudflare, Akamai
// (with Linode), Fastly and Google's own network are left out: people's relays leave through them.
var hostingProviders = []uint32{
	16509, 14618, 8987, // Amazon
	396982,       // Google Cloud
	8075,         // Microsoft
	31898,        // Oracle
	36351,        // IBM
	45102, 37963, // Alibaba
	132203, 45090, // Tencent
	136907, 55990, // Huawei
	150436, 137718, // ByteDance's BytePlus and Volcano Engine
	14061,                 // DigitalOcean
	16276,                 // OVH
	24940, 213230, 212317, // Hetzner
	20473,        // Vultr
	12876,        // Scaleway
	51167, 40021, // Contabo
	60781, 28753, 30633, // Leaseweb
	8560,   // IONOS
	47583,  // Hostinger
	197540, // netcup
	36352,  // ColoCrossing
}

const hostingWord = "hosting"

func isNetworkWord(word string) bool {
	kind, _, hasValue := strings.Cut(word, ":")
	return word == hostingWord || hasValue && (kind == "asn" || kind == "country" || kind == "network")
}

// parseNetworkWord reads a word in lower case.
func (v *Vocabulary) parseNetworkWord(word string) (networkWord, error) {
	var w networkWord
	var err error
	switch kind, value, _ := strings.Cut(word, ":"); kind {
	case hostingWord:
		w = inSystems(hostingProviders...)
		w.carriesPeople = true
	case "asn":
		w, err = parseASN(value)
	case "country":
		w, err = parseCountry(value)
	default:
		w, err = v.parseNetworkName(value)
	}
	if err == nil && w.needs != "" && v.networks != nil && !v.networks.HasGeo {
		return w, fmt.Errorf("%q needs a database of %s. This line, in the global botgate block, names one that needs no account: geo %s",
			word, w.needs, w.needs.FreeSource())
	}
	return w, err
}

func inSystems(numbers ...uint32) networkWord {
	return networkWord{needs: ASNField, ask: func(l Location) (bool, bool) {
		asn := l.Place().ASN
		return slices.Contains(numbers, asn), asn != 0
	}}
}

func parseASN(text string) (networkWord, error) {
	number := geo.ParseASN(text)
	if number == 0 {
		return networkWord{}, fmt.Errorf(`%q is not the number of an autonomous system; write one to a word, as in "asn:14061 asn:AS16509"`, text)
	}
	return inSystems(number), nil
}

func parseCountry(code string) (networkWord, error) {
	codes := countryCodes()
	if slices.Contains(codes, code) {
		return networkWord{needs: CountryField, ask: func(l Location) (bool, bool) {
			country := l.Place().Country
			return country == code, country != ""
		}}, nil
	}
	const hint = `a country is one two-letter ISO code to a word, as in "country:de country:at"`
	region, _ := language.ParseRegion(code) // it knows "uk", "deu" and "276"
	if meant := strings.ToLower(region.Canonicalize().String()); slices.Contains(codes, meant) {
		return networkWord{}, fmt.Errorf("unknown country %q; did you mean %q? (%s)", code, meant, hint)
	}
	if len(code) != 2 { // the nearest spelling of a name would mislead
		return networkWord{}, fmt.Errorf("unknown country %q; %s", code, hint)
	}
	return networkWord{}, fmt.Errorf("%w (%s)", suggest.Unknown("country", code, codes), hint)
}

// countryCodes returns the codes in use today, in lower case.
var countryCodes = sync.OnceValue(func() (codes []string) {
	for _, region := range language.Supported.Regions() {
		isReserved := slices.Contains(strings.Fields("AC AN CP CS DG EA EZ FX IC NT SU TA UK UN YU"), region.String())
		if region.IsCountry() && region.Canonicalize() == region && !isReserved {
			codes = append(codes, strings.ToLower(region.String()))
		}
	}
	return codes
})

func (v *Vocabulary) parseNetworkName(name string) (networkWord, error) {
	w := networkWord{ask: func(l Location) (bool, bool) { return l.InNetwork(name) }}
	if v.networks == nil || slices.Contains(v.networks.Names, name) {
		return w, nil
	}
	fix := fmt.Sprintf(`To define it, write "network %s <cidr|file|url>..." in the global botgate block`, name)
	if len(v.networks.Names) == 0 {
		return w, fmt.Errorf("unknown network %q. %s", name, fix)
	}
	return w, fmt.Errorf("%w %s", suggest.Unknown("network", name, v.networks.Names), fix)
}

// cannotBeChecked reports whether the client may be a crawler that the site depends on, and that
// we could verify but for a failure, or a configuration that has turned its methods off.
func (c *Client) cannotBeChecked() bool {
	isTurnedOff := c.Verdict == verify.Unverified && c.Reason == verify.NoMethod && isVital(c.Bot) && c.Bot.HasAddresses()
	return isTurnedOff || c.IsVitalInDoubt()
}

// checkOnePlace refuses a term that wants a client to be in two countries, or two autonomous systems.
func checkOnePlace(words []string) error {
	for _, kind := range []string{"asn:", "country:"} {
		places := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.HasPrefix(word, kind) })
		if len(slices.Compact(places)) > 1 {
			return fmt.Errorf("%q can never match: a client is in one place; put a space between alternatives", strings.Join(words, "+"))
		}
	}
	return nil
}

// inPrefix is the word for an address or a prefix, which only a brake has. It never selects a search crawler.
func inPrefix(prefix netip.Prefix, use Use) clientWord {
	return clientWord{verdicts: verdictWords["any"], holds: func(c *Client) bool {
		isSpared := c.VerifiedSearch() || c.cannotBeChecked()
		return prefix.Contains(c.Addr) && (use == toExcept || !isSpared)
	}}
}

// Needs returns the fields that the selector's words ask a geo database for.
func (s *Selector) Needs() (fields []Field) {
	for _, t := range slices.Concat(s.terms, s.exceptions) {
		for _, word := range t.networks {
			if word.needs != "" {
				fields = append(fields, word.needs)
			}
		}
	}
	return fields
}
