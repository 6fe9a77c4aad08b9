"""HTTP/1.1 for clients that offer to switch to another protocol, as Java's and curl's do."""

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class DecliningUpgrades(HttpToolsProtocol):
    """httptools drops the body of a request with `Upgrade`, so it is read again without that.

    uvicorn's other parser, h11, needs no help, but takes half as much CPU again for every request.
    """

    def _should_upgrade(self) -> bool:
        """uvicorn asks this only of an offer, and then starts no request for the first reading."""
        return True

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while True:
            try:
                return self.parser.feed_data(data)
            except HttpParserUpgrade as offer:
                if self.scope["method"] == "CONNECT":  # an offer even without the header
                    break
                data = self._head_without_offer() + data[offer.args[0] :]
                self.parser = HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn
            except HttpParserError:
                break
        self.logger.warning(message := "Invalid HTTP request received.")
        self.send_400_response(message)

    def _head_without_offer(self) -> bytes:
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([b"%s %s HTTP/%s" % (method, self.url, version), *headers, b"", b""])
