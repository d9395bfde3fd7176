// Package geo says which autonomous system and country an address is in, from MaxMind DB files.
//
// A file is read into memory and verified before it takes the place of the last
// one. A mapped file would be corrupted by the tool that updates it.
package geo

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strconv"
	"strings"

	"github.com/oschwald/maxminddb-golang/v2"
)

// maxBytes bounds a file, both packed and unpacked. The largest in common use has about 70 MB.
const maxBytes = 128 << 20

// Place is what the databases say of an address. A field is zero where that is not known.
type Place struct {
	ASN uint32
	// Owner is the organisation that runs the autonomous system.
	Owner string
	// Country is an ISO 3166 code in lower case.
	Country string
}

// String gives what is known, as in "AS64496 Example Cloud, de".
func (p Place) String() string {
	var parts []string
	if p.ASN != 0 {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("AS%d %s", p.ASN, p.Owner)))
	}
	if p.Country != "" {
		parts = append(parts, p.Country)
	}
	return strings.Join(parts, ", ")
}

// ParseASN reads "14061" or "AS14061". It returns 0 for any other text.
func ParseASN(text string) uint32 {
	number, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(text), "as"), 10, 32)
	if err != nil {
		return 0
	}
	return uint32(number)
}

// database is one verified file. It is immutable.
type database struct {
	data               []byte
	reader             *maxminddb.Reader
	hasASN, hasCountry bool
}

func parse(data []byte) (*database, error) {
	data, err := unpack(data)
	if err != nil {
		return nil, err
	}
	reader, err := maxminddb.OpenBytes(data)
	if err != nil {
		return nil, fmt.Errorf("it is cut off, or is not a MaxMind DB (.mmdb) file; a .tar.gz or .zip must be unpacked first (%w)", err)
	}
	reader.Metadata.Description = map[string]string{"en": "none"} // Verify wants one, and the format does not
	if err := reader.Verify(); err != nil {
		return nil, fmt.Errorf("the database is corrupt; download it again (%w)", err)
	}
	d := &database{data: data, reader: reader}
	d.findFields()
	if !d.hasASN && !d.hasCountry {
		return nil, fmt.Errorf("this %.40q database has neither autonomous systems nor countries", reader.Metadata.DatabaseType)
	}
	return d, nil
}

func unpack(data []byte) ([]byte, error) {
	packed, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return data, nil //nolint:nilerr // it is not packed
	}
	data, err = io.ReadAll(io.LimitReader(packed, maxBytes+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("the gzip file is cut off or corrupt; download it again (%w)", err)
	case len(data) > maxBytes:
		return nil, fmt.Errorf("unpacked, it is over %d MiB", maxBytes>>20)
	case bytes.HasPrefix(data[min(len(data), 257):], []byte("ustar")):
		return nil, errors.New("it is a .tar.gz archive; unpack it, and name the .mmdb file inside")
	}
	return data, nil
}

// findFields looks at the first networks only, since a small file can describe any number.
func (d *database) findFields() {
	left := 2000
	for result := range d.reader.Networks(maxminddb.IncludeNetworksWithoutData()) {
		place := placeOf(result)
		d.hasASN = d.hasASN || place.ASN != 0
		d.hasCountry = d.hasCountry || place.Country != ""
		if left--; left == 0 {
			return
		}
	}
}

func (d *database) lookUp(addr netip.Addr) Place { return placeOf(d.reader.Lookup(addr)) }

// placeOf reads a record in any publisher's layout. A field of another type is left alone.
func placeOf(result maxminddb.Result) Place {
	var p Place
	_ = result.DecodePath(&p.ASN, "autonomous_system_number") // MaxMind and sapics
	_ = result.DecodePath(&p.Owner, "autonomous_system_organization")
	if p.ASN == 0 { // IPinfo
		var text string
		_ = result.DecodePath(&text, "asn")
		_ = result.DecodePath(&p.Owner, "as_name")
		p.ASN = ParseASN(text)
	}
	_ = result.DecodePath(&p.Country, "country_code") // sapics and IPinfo
	if p.Country == "" {
		_ = result.DecodePath(&p.Country, "country", "iso_code") // MaxMind and DB-IP
	}
	p.Country = strings.ToLower(p.Country)
	if len(p.Country) != 2 || p.Country == "zz" { // DB-IP's code for "unknown"
		p.Country = ""
	}
	return p
}
