package cli

import (
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/spf13/cobra"

	"github.com/botgate/botgate/internal/persist"
	"github.com/botgate/botgate/webbotauth"
)

const defaultKeyFile = "botgate-key.json"

func keygenCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "keygen [--key <file>]",
		Short: "Makes a Web Bot Auth key, and prints its directory",
		Long: `Writes a new Ed25519 private key as a JWK, and prints the directory to publish at
https://<your host>` + webbotauth.DirectoryPath + `
with the type application/http-message-signatures-directory+json. It never replaces a key.`,
		Example: "  caddy botgate keygen --key agent-key.json > directory.json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			directory, err := writeNewKey(path)
			if err != nil {
				return err
			}
			cmd.PrintErrf("The private key is in %s. Keep it secret.\n", path)
			return printOut(cmd, string(directory)+"\n")
		},
	}
	cmd.Flags().StringVar(&path, "key", defaultKeyFile, "file for the private key")
	return cmd
}

func writeNewKey(path string) (directory []byte, err error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s already exists; name another file with --key", path)
	}
	if err != nil {
		return nil, err
	}
	writeErr := json.NewEncoder(file).Encode(jose.JSONWebKey{Key: private})
	if err := errors.Join(writeErr, file.Close()); err != nil {
		return nil, err
	}
	return webbotauth.MarshalKeys(public)
}

func readPrivateKey(path string) (crypto.Signer, error) {
	data, err := persist.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf(`%w; make a key with "caddy botgate keygen"`, err)
	}
	data = persist.DecodeText(data)
	var jwk jose.JSONWebKey
	if block, _ := pem.Decode(data); block != nil {
		jwk.Key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
	} else {
		err = json.Unmarshal(data, &jwk)
	}
	key, ok := jwk.Key.(crypto.Signer)
	if err == nil && !ok {
		err = errors.New("it cannot sign")
	}
	if err != nil {
		return nil, fmt.Errorf(`%s is not a private key as a JWK or in PKCS #8 PEM (%w); give the file that "caddy botgate keygen" wrote, not the directory`, path, err)
	}
	return key, nil
}

type signFlags struct {
	webbotauth.Signer
	key, method, body string
	headers           []string
}

func signCommand() *cobra.Command {
	var f signFlags
	cmd := &cobra.Command{
		Use:   "sign --agent <url> [flags] <url>",
		Short: "Prints Web Bot Auth headers for a request, ready for curl -H @-",
		Example: `  caddy botgate sign --key agent-key.json --agent https://agent.example https://example.com/ |
    curl -H @- https://example.com/`,
		Args: needsOne("one URL"),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVar(&f.key, "key", defaultKeyFile, "private key, as a JWK or in PKCS #8 PEM")
	flags.StringVar(&f.Agent, "agent", "", "https URL, or origin, at which the key is published")
	flags.BoolVar(&f.Legacy, "legacy", false, "send Signature-Agent as a string, as Cloudflare's verifier needs")
	flags.DurationVar(&f.Lifetime, "lifetime", 5*time.Minute, "how long the signature lasts")
	flags.StringSliceVar(&f.Components, "cover", nil, "more components to sign, such as @method,@path")
	flags.StringVarP(&f.method, "method", "X", http.MethodGet, "the request's method")
	flags.StringArrayVarP(&f.headers, "header", "H", nil, `a header to sign and print, as "Name: value" (repeatable)`)
	flags.StringVar(&f.body, "body", "", "file whose Content-Digest to sign")
	return cmd
}

func (f *signFlags) run(cmd *cobra.Command, args []string) error {
	request, err := http.NewRequestWithContext(cmd.Context(), f.method, args[0], nil)
	switch {
	case err != nil || request.Host == "":
		return fmt.Errorf("%q is not a URL such as https://example.com/", args[0])
	case f.Agent == "":
		return errors.New("say where the key is published, as in --agent https://agent.example")
	case f.Lifetime < time.Second:
		return errors.New("--lifetime must be at least 1s")
	}
	f.Key, err = readPrivateKey(f.key)
	if err != nil {
		return err
	}
	request.Header, err = parseHeaders(f.headers)
	if err != nil {
		return err
	}
	f.Components = append(f.Components, slices.Sorted(maps.Keys(request.Header))...)
	if f.body != "" {
		digest, err := digestOf(f.body)
		if err != nil {
			return err
		}
		request.Header.Set("Content-Digest", digest)
	}
	if err := f.Sign(request, time.Now()); err != nil {
		return err
	}
	var out strings.Builder
	_ = request.Header.Write(&out) // into memory
	return printOut(cmd, strings.ReplaceAll(out.String(), "\r\n", "\n"))
}

func digestOf(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return webbotauth.ContentDigest(file)
}
