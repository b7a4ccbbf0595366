//! Operators that we cannot run, but that a model may have and a pass may add.

use std::sync::LazyLock;

use foldhash::HashMap;
use tensorcell_ir::Op;

use super::Schema;

pub(crate) fn schemas() -> &'static HashMap<Op, Schema> {
    static BY_OPERATOR: LazyLock<HashMap<Op, Schema>> =
        LazyLock::new(|| SCHEMAS.iter().copied().map(Schema::new).map(|schema| (schema.op(), schema)).collect());
    &BY_OPERATOR
}

const SCHEMAS: &[&str] = &[
    // ONNX's own.
    "ImageDecoder 20; (encoded_stream: u8) -> (image: u8); <pixel_format = 'RGB' | 'BGR' | 'Grayscale'>",
    "ai.onnx.ml.ArrayFeatureExtractor 1; (X: T, Y: i64) -> (Z: T); T: f32 f64 i32 i64 string",
    "ai.onnx.ml.Binarizer 1; (X: T) -> (Y: T); <threshold = 0.0>; T: f32 f64 i32 i64",
    "ai.onnx.ml.CastMap 1; (X) -> (Y: T2); <cast_to = 'TO_FLOAT', map_form = 'DENSE', max_map = 1>; T2: f32 i64 string",
    "ai.onnx.ml.CategoryMapper 1; (X: T1) -> (Y: T2);
        <cats_int64s?: ints, cats_strings?: strings, default_int64 = -1, default_string = '_Unused'>;
        T1 T2: i64 string",
    "ai.onnx.ml.DictVectorizer 1; (X) -> (Y: T2);
        <int64_vocabulary?: ints, string_vocabulary?: strings>;
        T2: f32 f64 i64 string",
    "ai.onnx.ml.FeatureVectorizer 1; (X...: T1) -> (Y: f32); <inputdimensions?: ints>; T1: f32 f64 i32 i64",
    "ai.onnx.ml.Imputer 1; (X: T) -> (Y: T);
        <imputed_value_floats?: floats, imputed_value_int64s?: ints, replaced_value_float = 0.0,
            replaced_value_int64 = 0>;
        T: f32 f64 i32 i64",
    "ai.onnx.ml.LabelEncoder 1 2 4; (X: T1) -> (Y: T2);
        <default_int64 = -1, default_string = '_Unused'>; ..2 <classes_strings?: strings>;
        2.. <default_float = -0.0, keys_floats?: floats, keys_int64s?: ints, keys_strings?: strings,
            values_floats?: floats, values_int64s?: ints, values_strings?: strings>;
        4.. <default_tensor?: tensor, keys_tensor?: tensor, values_tensor?: tensor>;
        T1 T2: i64 string; 2.. T1 T2: f32; 4.. T1 T2: f64 i16 i32",
    "ai.onnx.ml.LinearClassifier 1; (X: T1) -> (Y: T2, Z: f32);
        <classlabels_ints?: ints, classlabels_strings?: strings, coefficients: floats, intercepts?: floats,
            multi_class = 0, post_transform = 'NONE'>;
        T1: f32 f64 i32 i64; T2: i64 string",
    "ai.onnx.ml.LinearRegressor 1; (X: T) -> (Y: f32);
        <coefficients?: floats, intercepts?: floats, post_transform = 'NONE', targets = 1>;
        T: f32 f64 i32 i64",
    "ai.onnx.ml.Normalizer 1; (X: T) -> (Y: f32); <norm = 'MAX'>; T: f32 f64 i32 i64",
    "ai.onnx.ml.OneHotEncoder 1; (X: T) -> (Y: f32);
        <cats_int64s?: ints, cats_strings?: strings, zeros = 1>;
        T: f32 f64 i32 i64 string",
    "ai.onnx.ml.SVMClassifier 1; (X: T1) -> (Y: T2, Z: f32);
        <classlabels_ints?: ints, classlabels_strings?: strings, coefficients?: floats, kernel_params?: floats,
            kernel_type = 'LINEAR', post_transform = 'NONE', prob_a?: floats, prob_b?: floats, rho?: floats,
            support_vectors?: floats, vectors_per_class?: ints>;
        T1: f32 f64 i32 i64; T2: i64 string",
    "ai.onnx.ml.SVMRegressor 1; (X: T) -> (Y: f32);
        <coefficients?: floats, kernel_params?: floats, kernel_type = 'LINEAR', n_supports = 0, one_class = 0,
            post_transform = 'NONE', rho?: floats, support_vectors?: floats>;
        T: f32 f64 i32 i64",
    "ai.onnx.ml.Scaler 1; (X: T) -> (Y: f32); <offset?: floats, scale?: floats>; T: f32 f64 i32 i64",
    "ai.onnx.ml.TreeEnsemble 5; (X: T) -> (Y: T);
        <aggregate_function = 1, leaf_targetids: ints, leaf_weights: tensor, membership_values?: tensor,
            n_targets?: int, nodes_falseleafs: ints, nodes_falsenodeids: ints, nodes_featureids: ints,
            nodes_hitrates?: tensor, nodes_missing_value_tracks_true?: ints, nodes_modes: tensor,
            nodes_splits: tensor, nodes_trueleafs: ints, nodes_truenodeids: ints, post_transform = 0,
            tree_roots: ints>;
        T: floats",
    "ai.onnx.ml.TreeEnsembleClassifier 1 3 5; (X: T1) -> (Y: T2, Z: f32);
        <base_values?: floats, class_ids?: ints, class_nodeids?: ints, class_treeids?: ints, class_weights?: floats,
            classlabels_int64s?: ints, classlabels_strings?: strings, nodes_falsenodeids?: ints,
            nodes_featureids?: ints, nodes_hitrates?: floats, nodes_missing_value_tracks_true?: ints,
            nodes_modes?: strings, nodes_nodeids?: ints, nodes_treeids?: ints, nodes_truenodeids?: ints,
            nodes_values?: floats, post_transform = 'NONE'>;
        3.. <base_values_as_tensor?: tensor, class_weights_as_tensor?: tensor, nodes_hitrates_as_tensor?: tensor,
            nodes_values_as_tensor?: tensor>;
        T1: f32 f64 i32 i64; T2: i64 string; 5.. deprecated",
    "ai.onnx.ml.TreeEnsembleRegressor 1 3 5; (X: T) -> (Y: f32);
        <aggregate_function = 'SUM', base_values?: floats, n_targets?: int, nodes_falsenodeids?: ints,
            nodes_featureids?: ints, nodes_hitrates?: floats, nodes_missing_value_tracks_true?: ints,
            nodes_modes?: strings, nodes_nodeids?: ints, nodes_treeids?: ints, nodes_truenodeids?: ints,
            nodes_values?: floats, post_transform = 'NONE', target_ids?: ints, target_nodeids?: ints,
            target_treeids?: ints, target_weights?: floats>;
        3.. <base_values_as_tensor?: tensor, nodes_hitrates_as_tensor?: tensor, nodes_values_as_tensor?: tensor,
            target_weights_as_tensor?: tensor>;
        T: f32 f64 i32 i64; 5.. deprecated",
    "ai.onnx.ml.ZipMap 1; (X: f32) -> (Z); <classlabels_int64s?: ints, classlabels_strings?: strings>",
    "ai.onnx.preview.training.Adagrad 1; (R: T1, T: i64, inputs...) -> (outputs...);
        <decay_factor = 0.0, epsilon = 1e-6, norm_coefficient = 0.0>;
        T1: f32 f64",
    "ai.onnx.preview.training.Adam 1; (R: T1, T: i64, inputs...) -> (outputs...);
        <alpha = 0.9, beta = 0.999, epsilon = 1e-6, norm_coefficient = 0.0, norm_coefficient_post = 0.0>;
        T1: f32 f64",
    "ai.onnx.preview.training.Gradient 1; (Inputs...) -> (Outputs...); <xs: strings, y: string, zs?: strings>",
    "ai.onnx.preview.training.Momentum 1; (R: T1, T: i64, inputs...) -> (outputs...);
        <alpha: float, beta: float, mode: string, norm_coefficient: float>;
        T1: f32 f64",
    // Those that onnxruntime adds to ONNX's default domain.
    "Affine 1 10; (X: T) -> (Y: T); <alpha = 1.0, beta = 0.0>; T: floats; 10.. deprecated",
    "Crop 1 10; (input: T) -> (output: T);
        <scale?: ints>; ..10 <border?: ints>; 10.. <border: ints>;
        T: floats; 10.. deprecated",
    "DisentangledAttention_TRT 1;
        (c2c_attention: T, c2p_attention: T, p2c_attention: T) -> (disentangled_attention: T);
        <factor: float, span: int>;
        T: f16 f32",
    "DynamicSlice 1 10; (data: T, starts: Tind, ends: Tind, axes?: Tind) -> (output: T);
        T: basic; Tind: i32 i64; 10.. deprecated",
    "EfficientNMS_TRT 1;
        (boxes: T, scores: T, anchors?: T) -> (num_detections: i32, detection_boxes: T, detection_scores: T,
            detection_classes: i32);
        <background_class: int, box_coding: int, iou_threshold: float, max_output_boxes: int, plugin_version: string,
            score_activation: int, score_threshold: float>;
        T: f16 f32",
    "GRUUnit 1 10; (hidden_prev: T, gates: T, seq_lengths: T, t: T) -> (hidden: T);
        <drop_states?: int>;
        T: floats; 10.. deprecated",
    "GivenTensorFill 1 10; (shape?: T) -> (X: T);
        <extra_shape?: ints, input_as_shape?: int, shape?: ints, values?: floats>;
        T: floats; 10.. deprecated",
    "ImageScaler 1 10; (input: T) -> (output: T); <bias?: floats, scale = 1.0>; T: floats; 10.. deprecated",
    "MemcpyFromHost 1; (X: T) -> (Y: T); T: numbers bf16 bool c64 c128 float8",
    "MemcpyToHost 1; (X: T) -> (Y: T); T: numbers bf16 bool c64 c128 float8",
    "MultilevelCropAndResize_TRT 1;
        (boxes: f32, feature_map_0: f32, feature_map_1: f32, feature_map_2: f32, feature_map_3: f32)
            -> (patches: f32);
        <image_size: ints, plugin_version: string, pooled_size: int>",
    "ParametricSoftplus 1 10; (X: T) -> (Y: T); <alpha?: float, beta?: float>; T: floats; 10.. deprecated",
    "PyramidROIAlign_TRT 1;
        (boxes: f32, feature_map_0: f32, feature_map_1: f32, feature_map_2: f32, feature_map_3: f32)
            -> (patches: f32);
        <plugin_version: string, pooled_size: int>",
    "Scale 1 10; (input: T) -> (output: T); <scale = 1.0>; T: floats; 10.. deprecated",
    "ScaledTanh 1 10; (input: T) -> (output: T); <alpha?: float, beta?: float>; T: floats; 10.. deprecated",
];
