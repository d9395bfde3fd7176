package apps

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/botgate/botgate/internal/testkit"
)

const mediaWikiRoot = "/usr/share/mediawiki"

// The wiki has Articles articles named Tea_<n>, from 0. Each has Revisions revisions.
const (
	Articles  = 25
	Revisions = 20
)

// StartMediaWiki runs Debian's MediaWiki on nginx and php-fpm until the test ends, and returns its address.
// It skips the test if that is not installed.
func StartMediaWiki(t testing.TB) string {
	t.Helper()
	if _, err := os.Stat(mediaWikiRoot); err != nil {
		t.Skip("mediawiki is not installed")
	}
	dir, addr := t.TempDir(), testkit.FreeAddr(t)
	settings := filepath.Join(dir, "LocalSettings.php")
	maintain := func(script string, args ...string) {
		cmd := exec.Command("php", append([]string{filepath.Join(mediaWikiRoot, "maintenance", script)}, args...)...)
		cmd.Env = append(os.Environ(), "MW_CONFIG_FILE="+settings)
		output(t, cmd)
	}
	maintain("install.php", "--dbtype", "sqlite", "--dbpath", dir, "--dbname", "wiki", "--confpath", dir, "--scriptpath", "",
		"--server", "http://"+addr, "--pass", Password, "--skins", "Vector", "Teas", User)
	testkit.Write(t, dir, "LocalSettings.php", string(testkit.Read(t, settings))+`
$wgPingback = false;
$wgUseInstantCommons = false;
$wgEnableEmail = false;
$wgJobRunRate = 0;
$wgCacheDirectory = "`+dir+`/cache";
$wgServer = "http://" . ($_SERVER["HTTP_HOST"] ?? "localhost");
`)
	maintain("importDump.php", "--no-updates", testkit.Write(t, dir, "dump.xml", dump()))
	maintain("rebuildrecentchanges.php")

	testkit.Nginx(t, addr, fmt.Sprintf(`types { text/css css; text/javascript js; image/png png; image/svg+xml svg; }
server {
	listen %s;
	root %s;
	location = / { return 302 /index.php; }
	location ~ \.php(/|$) {
		fastcgi_split_path_info ^(.+\.php)(.*)$;
		include /etc/nginx/fastcgi_params;
		fastcgi_param HTTP_HOST $http_host;
		fastcgi_param SCRIPT_FILENAME $document_root$fastcgi_script_name;
		fastcgi_param MW_CONFIG_FILE %s;
		fastcgi_pass %s;
	}
}`, addr, mediaWikiRoot, settings, testkit.PHP(t)))
	return addr
}

func dump() string {
	var xml strings.Builder
	xml.WriteString(`<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">`)
	for article := range Articles {
		fmt.Fprintf(&xml, "<page><title>Tea %d</title><ns>0</ns>", article)
		var text strings.Builder
		for revision := range Revisions {
			fmt.Fprintf(&text, "== Harvest %d ==\nIt is picked ''early'', and keeps as well as [[Tea %d]].\n", revision, revision)
			at := time.Now().UTC().Add(time.Duration(revision*Articles+article-1000) * time.Minute).Format(time.RFC3339)
			fmt.Fprintf(&xml, "<revision><timestamp>%s</timestamp><contributor><ip>192.0.2.1</ip></contributor><text>%s</text></revision>", at, &text)
		}
		xml.WriteString("</page>")
	}
	return xml.String() + "</mediawiki>"
}
