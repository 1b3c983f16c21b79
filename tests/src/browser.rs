//! Headless Chromium, driven with real input events through the DevTools protocol on a pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

/// One open page. A script error on it fails the test.
pub struct Browser {
    child: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    _profile: TempDir,
}

impl Browser {
    /// Opens a file, in a browser that resolves no host name and ends after two minutes.
    pub fn open(page: &Path) -> Self {
        let profile = tempfile::tempdir().unwrap();
        // Chromium reads commands from descriptor 3 and answers on 4. Its sandbox refuses to run as root.
        let script = r#"exec timeout 120 chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe \
            --disable-background-networking --no-proxy-server --host-resolver-rules='MAP * ~NOTFOUND' \
            --window-size=1300,1200 --user-data-dir="$0" about:blank 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut command = Command::new("sh");
        command.args(["-c", script]).arg(profile.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, replies, session: None, sent: 0, _profile: profile };

        let target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attached =
            browser.call("Target.attachToTarget", json!({ "targetId": target["targetId"], "flatten": true }));
        browser.session = Some(attached["sessionId"].clone());
        browser.call("Runtime.enable", json!({}));
        browser.call("Page.navigate", json!({ "url": format!("file://{}", page.display()) }));
        while browser.evaluate("location.protocol === 'file:' && document.readyState") != "complete" {}
        browser
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut request = json!({ "id": self.sent, "method": method, "params": params });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_ref().unwrap(), "{request}\0").expect("chromium has ended");
        loop {
            let mut bytes = Vec::new();
            self.replies.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium has ended, or is not installed");
            let mut reply: Value = serde_json::from_slice(&bytes).unwrap();
            assert!(reply["method"] != "Runtime.exceptionThrown" && reply["error"].is_null(), "{reply}");
            if reply["id"] == self.sent {
                return reply["result"].take();
            }
        }
    }

    /// The value of a JavaScript expression, once the page has drawn what was due.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let expression = format!(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done))).then(() => ({expression}))"
        );
        let mut reply = self.call(
            "Runtime.evaluate",
            json!({ "expression": expression, "awaitPromise": true, "returnByValue": true }),
        );
        assert!(reply["exceptionDetails"].is_null(), "{reply}");
        reply["result"]["value"].take()
    }

    /// The text of the first element that matches `selector`, which must be visible.
    pub fn text(&mut self, selector: &str) -> String {
        let text = self.evaluate(&format!(
            "(it => it.checkVisibility() && it.innerText)(document.querySelector({selector:?}))"
        ));
        text.as_str().unwrap_or_else(|| panic!("{selector} is hidden")).to_owned()
    }

    /// The upper left corner of the first element that matches `selector`.
    pub fn corner(&mut self, selector: &str) -> [f64; 2] {
        let corner = self.evaluate(&format!(
            "(it => [it.x, it.y])(document.querySelector({selector:?}).getBoundingClientRect())"
        ));
        serde_json::from_value(corner).unwrap()
    }

    fn mouse(&mut self, kind: &str, [x, y]: [f64; 2], button: &str) {
        self.call(
            "Input.dispatchMouseEvent",
            json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": 1 }),
        );
    }

    /// Moves the pointer.
    pub fn hover(&mut self, at: [f64; 2]) {
        self.mouse("mouseMoved", at, "none");
    }

    /// Moves the pointer with its button down.
    pub fn drag(&mut self, from: [f64; 2], to: [f64; 2]) {
        self.mouse("mousePressed", from, "left");
        self.mouse("mouseMoved", to, "left");
        self.mouse("mouseReleased", to, "left");
    }

    /// Clicks the first element that matches `selector`.
    pub fn click(&mut self, selector: &str) {
        let inside = self.corner(selector).map(|edge| edge + 5.0);
        self.drag(inside, inside);
    }

    /// Turns the wheel by so many pixels; upwards is negative.
    pub fn turn_wheel(&mut self, [x, y]: [f64; 2], pixels: i32) {
        self.call(
            "Input.dispatchMouseEvent",
            json!({ "type": "mouseWheel", "x": x, "y": y, "deltaX": 0, "deltaY": pixels }),
        );
    }

    /// Types into the element that has the focus.
    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
