"""Whole networks, as Keras and TensorFlow's Python write them. Each can be batched."""

from typing import Any

from tensorflow_conformance.case import floats, ints, program, weights

IMAGES = floats(3, 32, 32, 3)
SOUND = floats(3, 2000, low=-1, high=1)


def _through(x: Any, *layers: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x


@program(IMAGES, tolerance=1e-4)
def inverted_residuals(tf: Any, images: Any) -> Any:
    layers = tf.keras.layers
    stem = _through(
        images,
        layers.Rescaling(0.5, -0.1),
        layers.ZeroPadding2D(((0, 1), (0, 1))),
        layers.Conv2D(16, 3, 2),
        layers.BatchNormalization(beta_initializer="normal", moving_mean_initializer="normal"),
        layers.ReLU(6),
    )
    wide = _through(
        stem,
        layers.Conv2D(32, 1, activation="hard_silu"),
        layers.DepthwiseConv2D(3, padding="same", activation="silu"),
    )
    gate = _through(
        wide,
        layers.GlobalAveragePooling2D(),
        layers.Reshape((1, 1, 32)),
        layers.Conv2D(32, 1, activation="sigmoid"),
    )
    joined = stem + layers.Conv2D(16, 1)(wide * gate)
    return _through(
        joined, layers.AveragePooling2D(4), layers.Flatten(), layers.Dense(9, "softmax")
    )


@program(IMAGES, tolerance=1e-4)
def encoder_and_decoder(tf: Any, images: Any) -> Any:
    layers = tf.keras.layers
    skip = layers.SeparableConv2D(8, 3, padding="same")(images)
    grown = _through(
        skip,
        layers.MaxPooling2D(4),
        layers.GroupNormalization(2),
        layers.PReLU(shared_axes=(1, 2), alpha_initializer="normal"),
        layers.Conv2DTranspose(8, 3, 2, padding="same"),
        layers.UpSampling2D(2),
    )
    logits = _through(
        tf.concat([skip, grown], -1),
        layers.Cropping2D(2),
        layers.Conv2D(4, 3, dilation_rate=2),
        layers.UpSampling2D(2, interpolation="bilinear"),
    )
    return logits, tf.image.resize(logits, (9, 9), "bicubic", antialias=True)


@program(IMAGES, tolerance=1e-4)
def atrous_convolution(tf: Any, images: Any) -> Any:
    """Written as SpaceToBatchND, a convolution and BatchToSpaceND."""
    x = tf.nn.relu(tf.nn.atrous_conv2d(images, weights(3, 3, 3, 8).array, 3, "SAME"))
    return tf.nn.depthwise_conv2d(x, weights(3, 3, 8, 1).array, [1] * 4, "VALID", dilations=[2, 2])


@program(ints(3, 7, low=0, high=20), tolerance=1e-4)
def transformer(tf: Any, tokens: Any) -> Any:
    layers = tf.keras.layers
    x = layers.Embedding(20, 16)(tokens) + layers.Embedding(9, 16)(tf.range(tf.shape(tokens)[1]))
    first = tf.tile(weights(1, 1, 16).array, [tf.shape(x)[0], 1, 1])
    x = tf.concat([first, x], 1)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 8)(x, x, use_causal_mask=True))
    x = x + _through(x, layers.Dense(32, "gelu"), layers.Dense(16))
    return tf.nn.l2_normalize(x[:, -1], -1), tf.nn.top_k(tf.tensordot(x, tf.eye(16), 1), 2).values


@program(floats(3, 5, 16), tolerance=1e-4)
def fused_layer_norm(tf: Any, x: Any) -> Any:
    """As Keras 2 writes it."""
    rows = tf.shape(x)[0] * tf.shape(x)[1]
    y, _, _ = tf.compat.v1.nn.fused_batch_norm(
        tf.reshape(x, [1, rows, 16, 1]), tf.ones([rows]), tf.zeros([rows]), data_format="NCHW"
    )
    return tf.reshape(y, tf.shape(x))


@program(SOUND, tolerance=1e-4)
def mel_front_end(tf: Any, sound: Any) -> Any:
    spectra = tf.abs(tf.signal.stft(sound, 400, 160, 512, pad_end=True))
    mels = tf.matmul(spectra, tf.signal.linear_to_mel_weight_matrix(24, 257, 16000))
    features = tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mels + 1e-3))
    return tf.keras.layers.Conv1D(4, 3, padding="causal", dilation_rate=2)(features)


@program(SOUND, tolerance=1e-4)
def spectral_mask(tf: Any, sound: Any) -> Any:
    spectra = tf.signal.stft(sound, 256, 64)
    mask = tf.cast(tf.sigmoid(tf.abs(spectra) - 4), tf.complex64)
    return tf.signal.inverse_stft(spectra * mask, 256, 64)


@program(floats(3, 30, 7, low=0, high=1))
def detection_head(tf: Any, x: Any) -> Any:
    centres, sizes, scores = tf.split(x, [2, 2, 3], -1)
    boxes = tf.concat([centres - sizes / 2, centres + sizes / 2], -1)[:, :, None]
    return tuple(tf.image.combined_non_max_suppression(boxes, scores, 5, 8, 0.3, 0.4))


CASES = [
    inverted_residuals,
    encoder_and_decoder,
    atrous_convolution,
    transformer,
    fused_layer_norm,
    mel_front_end,
    spectral_mask,
    detection_head,
]
