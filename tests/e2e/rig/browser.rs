//! A headless Chromium, driven over WebDriver.

use std::ops::Deref;
use std::os::unix::process::CommandExt;

use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use rustix::process::{Signal, geteuid};
use serde_json::{Value, json};

use super::{Farm, Process, eventually, free_port, installed, until};

/// They keep it from calling anyone but the page's own server.
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(crate) struct Browser {
    session: fantoccini::Client,
    url: String,
    driver: Process,
    driver_url: String,
}

impl Deref for Browser {
    type Target = fantoccini::Client;

    fn deref(&self) -> &Self::Target {
        &self.session
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.driver.signal_group(Signal::KILL);
    }
}

impl Browser {
    /// It saves files in the farm's folder `downloads`.
    pub(crate) async fn start(farm: &Farm) -> Self {
        let port = free_port();
        let mut command = farm.launch(&installed("chromedriver"), &format!("--port={port}"));
        let mut driver = Process::spawn(command.env("TMPDIR", farm.path("")).process_group(0));
        driver.says("started successfully").await;
        let flags = FLAGS
            .into_iter()
            .chain(geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({
            "binary": installed("chromium"),
            "args": Vec::from_iter(flags.chain(["--window-size=1280,900"])),
            "prefs": { "download.default_directory": farm.path("downloads") },
        });
        let driver_url = format!("http://127.0.0.1:{port}");
        let session = ClientBuilder::new(HttpConnector::new())
            .capabilities(
                [
                    ("goog:chromeOptions".into(), options),
                    ("acceptInsecureCerts".into(), true.into()),
                ]
                .into_iter()
                .collect(),
            )
            .connect(&driver_url)
            .await;
        Self {
            session: session.unwrap(),
            url: farm.client.address().to_owned(),
            driver,
            driver_url,
        }
    }

    pub(crate) async fn signed_in(farm: &Farm) -> Self {
        let browser = Self::start(farm).await;
        browser.open("/sign-in").await;
        browser
            .type_in("[name=token]", &format!("{}\n", farm.token))
            .await;
        browser.until_shown("h1", "Overview").await;
        browser
    }

    /// A window cannot be made as narrow as a phone.
    pub(crate) async fn emulate_width(&self, pixels: u32) {
        let metrics =
            json!({ "width": pixels, "height": 800, "deviceScaleFactor": 1, "mobile": true });
        let command = json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": metrics });
        let session = self.session_id().await.unwrap().unwrap();
        super::install_crypto();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("{}/session/{session}/goog/cdp/execute", self.driver_url);
        let answer = client.post(url).body(command.to_string()).send().await;
        answer.unwrap().error_for_status().unwrap();
    }

    pub(crate) async fn open(&self, path: &str) {
        self.goto(&format!("{}{path}", self.url)).await.unwrap();
    }

    /// Tries again if the page replaces the element meanwhile.
    pub(crate) async fn click(&self, selector: &str) {
        until(&format!("{selector} is clicked"), async || {
            let element = self.find(Locator::Css(selector)).await;
            let Ok(element) = element else { return false };
            element.click().await.is_ok()
        })
        .await;
    }

    pub(crate) async fn type_in(&self, selector: &str, keys: &str) {
        let element = self.find(Locator::Css(selector)).await.unwrap();
        element.send_keys(keys).await.unwrap();
    }

    pub(crate) async fn value_of(&self, expression: &str) -> Value {
        self.execute(&format!("return {expression}"), Vec::new())
            .await
            .unwrap()
    }

    /// Waits until the report's frame has grown past `height` pixels, and enters it.
    pub(crate) async fn enter_report(&self, height: u32) {
        let tall = format!("document.querySelector('iframe').offsetHeight > {height}");
        until("the frame grows to its report", async || {
            self.value_of(&tall).await == true
        })
        .await;
        let frame = self
            .find(Locator::Css("iframe"))
            .await
            .expect("it was measured");
        frame.enter_frame().await.expect("it is a frame");
    }

    /// Waits for a visible element that holds `part`, and returns its text.
    pub(crate) async fn until_shown(&self, selector: &str, part: &str) -> String {
        eventually(&format!("{selector} shows {part:?}"), async || {
            for element in self.find_all(Locator::Css(selector)).await.ok()? {
                if let Some(text) = element.text().await.ok().filter(|text| text.contains(part)) {
                    return Some(text);
                }
            }
            None
        })
        .await
    }
}
