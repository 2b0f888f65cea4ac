//! Built-in networks with seeded weights, so that nothing needs downloading.
//!
//! The weights are untrained. Each filter after the first layer sums to zero, as in scaled weight
//! standardisation (Brock et al., 2021), so the positive mean that a Relu leaves does not build up
//! from layer to layer and drown the input.

use crate::Model;
use crate::builder::Builder;

/// The names that [`model`] knows.
pub const NAMES: &[&str] = &["resnet18", "squeezenet1_1", "tiny"];

/// Restores unit variance after a Relu, under filters that sum to zero: `sqrt(2 / (1 - 1 / pi))`.
const RELU_GAIN: f32 = 1.713;

/// One of [`NAMES`], as ONNX. Its input is `input` and its output is `logits`.
pub fn model(name: &str) -> Option<Model> {
    let (side, layers): (usize, fn(&mut Net, Map) -> Map) = match name {
        "resnet18" => (224, resnet18),
        "squeezenet1_1" => (224, squeezenet1_1),
        "tiny" => (16, tiny),
        _ => return None,
    };
    let mut net = Net(Builder::new(&format!("zoo:{name}"), 13));
    let image = Map {
        value: net.0.input("input", &[1, 3, side, side]),
        channels: 3,
        rectified: false,
    };
    let last = layers(&mut net, image).value;
    let logits = net.0.node("Identity", &[&last]).named("logits").output();
    net.0.output(&logits);
    Some(net.0.finish())
}

fn resnet18(net: &mut Net, image: Map) -> Map {
    let stem = net.conv_relu("conv1", &image, 64, [7, 2, 3]);
    let mut map = net.max_pool("maxpool", &stem, 1, false);
    for (stage, channels) in (1..).zip([64, 128, 256, 512]) {
        map = net.residual(&format!("layer{stage}.0"), &map, channels);
        map = net.residual(&format!("layer{stage}.1"), &map, channels);
    }
    let features = net.average(&map);
    net.dense("fc", &features, 1000)
}

fn squeezenet1_1(net: &mut Net, image: Map) -> Map {
    let mut map = net.conv_relu("conv1", &image, 64, [3, 2, 0]);
    for (fire, squeezed) in (2..).zip([16, 16, 32, 32, 48, 48, 64, 64]) {
        if matches!(fire, 2 | 4 | 6) {
            map = net.max_pool(&format!("maxpool{}", fire - 1), &map, 0, true);
        }
        map = net.fire(&format!("fire{fire}"), &map, squeezed, 4 * squeezed);
    }
    let scores = net.conv_relu("conv10", &map, 1000, [1, 1, 0]);
    net.average(&scores)
}

/// A little of both: a pool, a residual block, a fire module and a dense layer.
fn tiny(net: &mut Net, image: Map) -> Map {
    let stem = net.conv_relu("conv1", &image, 8, [3, 1, 1]);
    let pooled = net.max_pool("maxpool", &stem, 1, false);
    let block = net.residual("block", &pooled, 8);
    let fire = net.fire("fire", &block, 8, 8);
    let features = net.average(&fire);
    net.dense("fc", &features, 10)
}

struct Net(Builder);

#[derive(Clone)]
struct Map {
    value: String,
    channels: usize,
    rectified: bool,
}

impl Map {
    fn derive(&self, value: String) -> Self {
        Self { value, ..*self }
    }
}

impl Net {
    /// Adds a Conv or Gemm's weights and bias, for an output of about `gain` times the input.
    fn parameters(&mut self, input: &Map, dims: &[usize], gain: f32) -> [String; 2] {
        let fan_in: usize = dims[1..].iter().product();
        let gain = gain * if input.rectified { RELU_GAIN } else { 1.0 };
        let mut weights = self.0.draw(dims[0] * fan_in, gain / (fan_in as f32).sqrt());
        if input.rectified {
            for filter in weights.chunks_mut(fan_in) {
                let mean = filter.iter().sum::<f32>() / fan_in as f32;
                filter.iter_mut().for_each(|weight| *weight -= mean);
            }
        }
        [
            self.0.floats(dims, &weights),
            self.0.random(&dims[..1], 0.0, 0.02),
        ]
    }

    fn conv(
        &mut self,
        name: &str,
        input: &Map,
        channels: usize,
        window: [i64; 3],
        gain: f32,
    ) -> Map {
        let [kernel, stride, pad] = window;
        let dims = [channels, input.channels, kernel as usize, kernel as usize];
        let [weights, bias] = self.parameters(input, &dims, gain);
        let node = self.0.node("Conv", &[&input.value, &weights, &bias]);
        let node = node.named(name).ints("kernel_shape", &[kernel; 2]);
        Map {
            value: node
                .ints("strides", &[stride; 2])
                .ints("pads", &[pad; 4])
                .output(),
            channels,
            rectified: false,
        }
    }

    /// `window` is the kernel, the stride and the padding.
    fn conv_relu(&mut self, name: &str, input: &Map, channels: usize, window: [i64; 3]) -> Map {
        let map = self.conv(name, input, channels, window, 1.0);
        self.relu(&map)
    }

    fn relu(&mut self, input: &Map) -> Map {
        let name = format!("{}.relu", input.value);
        Map {
            value: self.0.node("Relu", &[&input.value]).named(&name).output(),
            channels: input.channels,
            rectified: true,
        }
    }

    fn max_pool(&mut self, name: &str, input: &Map, pad: i64, ceil_mode: bool) -> Map {
        let node = self.0.node("MaxPool", &[&input.value]).named(name);
        let node = node.ints("kernel_shape", &[3, 3]).ints("strides", &[2, 2]);
        input.derive(
            node.ints("pads", &[pad; 4])
                .int("ceil_mode", ceil_mode.into())
                .output(),
        )
    }

    /// A basic block, which halves the map when it adds channels.
    fn residual(&mut self, name: &str, input: &Map, channels: usize) -> Map {
        let part = |part| format!("{name}.{part}");
        let stride = if channels == input.channels { 1 } else { 2 };
        let first = self.conv_relu(&part("conv1"), input, channels, [3, stride, 1]);
        let second = self.conv(&part("conv2"), &first, channels, [3, 1, 1], 0.5);
        let shortcut = match stride {
            1 => input.clone(),
            _ => self.conv(&part("downsample"), input, channels, [1, 2, 0], 0.7),
        };
        let sum = self.0.node("Add", &[&second.value, &shortcut.value]);
        let sum = second.derive(sum.named(&part("add")).output());
        self.relu(&sum)
    }

    fn fire(&mut self, name: &str, input: &Map, squeezed: usize, expanded: usize) -> Map {
        let part = |part| format!("{name}.{part}");
        let narrow = self.conv_relu(&part("squeeze"), input, squeezed, [1, 1, 0]);
        let points = self.conv_relu(&part("expand1x1"), &narrow, expanded, [1, 1, 0]);
        let patches = self.conv_relu(&part("expand3x3"), &narrow, expanded, [3, 1, 1]);
        let joined = self.0.node("Concat", &[&points.value, &patches.value]);
        Map {
            value: joined.named(&part("concat")).int("axis", 1).output(),
            channels: 2 * expanded,
            rectified: true,
        }
    }

    /// The mean of each channel, as a vector.
    fn average(&mut self, input: &Map) -> Map {
        let pool = self.0.node("GlobalAveragePool", &[&input.value]);
        let pooled = pool.named("avgpool").output();
        input.derive(self.0.apply("Flatten", &[&pooled]))
    }

    fn dense(&mut self, name: &str, input: &Map, channels: usize) -> Map {
        let [weights, bias] = self.parameters(input, &[channels, input.channels], 1.0);
        let node = self.0.node("Gemm", &[&input.value, &weights, &bias]);
        Map {
            value: node.named(name).int("transB", 1).output(),
            channels,
            rectified: false,
        }
    }
}
