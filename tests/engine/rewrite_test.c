// Each rewrite where it must fire and where it must not: the steps, and the values on each device.
#include <string.h>

#include "tests/engine/sketch.h"

#define CONV "input x 2x8x6x5; weight w 16x8x3x3; weight b 16; Conv x,w,b c pads=1,1,1,1;"
#define STATISTICS "weight s 16; weight o 16; weight m 16; positive v 16;"
#define LINEAR "input x 2x7x24; weight w 24x40; MatMul x,w p;"
#define NORM "input x 2x7x24; weight g 24; weight b 24; ints last -1; number two 2; number eps 0.1;"
#define CENTRED NORM "ReduceMean x,last mean; Sub x,mean d;"
#define BETWEEN                                                                        \
  "input x 2x21x24; weight w 24x128; positive offset 128; weight g 128; weight b 128;" \
  "weight u 128x96; MatMul x,w p; Add p,offset s; LayerNormalization s,g,b n; MatMul n,u q;"
#define HEADS                                                                            \
  "input q 2x3x9x16; input k 2x3x21x16; input v 2x3x21x16; number root 4; number c 0.5;" \
  "Transpose k kt perm=0,1,3,2;"
#define EXPANSION "input x 2x16x9x11; weight w 48x16x1x1; weight b 48; weight f 48x1x3x3;"
#define SCATTER(rows)                         \
  "input x 5x6; input u 2x6; ints rows " rows \
  "; ints column 2,1; Reshape rows,column i;" \
  "ScatterND x,i,u s; Sin s y; output y"
#define PADDED "input x 2x8x6x5; weight w 16x8x3x3; ints p 0,0,0,1,0,0,2,1;"
#define ROLLED                                                                          \
  "input x 2x6x4x8; ints h 2,4; ints v 3,1; Split x,h a,b axis=1; Concat b,a r axis=1;" \
  "Split r,v c,d axis=2;"
#define HALVES "input x 2x3x5x8; weight c 5x8; input s 5x8; Split x a,b axis=3 num_outputs=2;"
#define NORMED(rows)                                   \
  "input x 1x" rows                                    \
  "x24; weight g 24; weight a 24x40; weight b 24x40; " \
  "weight c 40x24; RMSNormalization x,g h; MatMul h,a p;"
#define GATED(rows) NORMED(rows) "MatMul h,b u; Tanh p s; Mul u,s m;"
#define GELU_NUMBERS "number root 1.4142135; number one 1; number half 0.5;"

static const struct {
  const char *name, *steps, *model;
} cases[] = {
    {"batch norm, residual and relu join a convolution", "Conv",
     CONV STATISTICS "input r 2x16x6x5; BatchNormalization c,s,o,m,v n; Add r,n a; Relu a y;"
                     "output y"},
    {"a clip leaves room for a residual and another clip", "Conv",
     CONV
     "input r 2x16x6x5; number low -0.5; number high 2; Clip c,low,high l; Add l,r a; Relu a u;"
     "Clip u,low,high y; output y"},
    {"a clip leaves room for an activation", "Conv", CONV "Relu c a; Tanh a y; output y"},
    {"a clip after a residual leaves no room", "Conv Tanh",
     CONV "input r 2x16x6x5; Add c,r a; Relu a u; Tanh u y; output y"},
    {"a norm between layers joins them both", "pipit.NormMatMul pipit.NormMatMul Sin",
     BETWEEN "Gelu q a; Sin a y; output y"},
    {"the second layer also gives the norm's result", "pipit.NormMatMul pipit.NormMatMul MatMul",
     BETWEEN "weight d 96x128; MatMul q,d e; Add e,n y; output y"},
    {"a norm that is an output stays", "MatMul pipit.RowNorm MatMul Sin",
     BETWEEN "Sin q y; output n; output y"},
    {"batch norm after an activation stays", "Conv pipit.MulAdd",
     CONV STATISTICS "Relu c a; BatchNormalization a,s,o,m,v y; output y"},
    {"batch norm joins a transposed convolution", "Conv",
     STATISTICS "input x 1x8x4x4; weight w 8x16x2x2; ConvTranspose x,w c strides=2,2;"
                "BatchNormalization c,s,o,m,v y; output y"},
    {"phases with one window share a convolution", "Conv",
     "input x 2x24x5x7; weight w 24x12x4x4; weight b 12; ConvTranspose x,w,b c strides=2,2 "
     "pads=1,1,1,1; Relu c y; output y"},
    {"uneven phases have a convolution each", "Conv Conv Conv Conv",
     "input x 2x32x9x11; weight w 32x16x3x3; weight b 16;"
     "ConvTranspose x,w,b y strides=2,2 pads=1,1,1,1 output_padding=1,1; output y"},
    {"a long stride has two runs of phases", "Conv Conv",
     "input x 1x40x30; weight w 40x1x250; ConvTranspose x,w y strides=100 pads=70,3; output y"},
    {"groups keep their phases apart, and one with no taps is a constant", "Conv",
     "input x 2x32x9x31; weight w 32x12x3x2; weight b 24;"
     "ConvTranspose x,w,b c group=2 strides=1,2 dilations=3,2 pads=4,0,1,1; Tanh c y; output y"},
    {"a volume has phases too", "Conv",
     "input x 1x16x3x4x5; weight w 16x8x2x1x2; ConvTranspose x,w y strides=2,1,2; output y"},
    {"a residual follows the phases", "Conv Add",
     "input x 1x8x4x4; input r 1x16x8x8; weight w 8x16x2x2; ConvTranspose x,w c strides=2,2; Add "
     "c,r y; output y"},
    {"a small transposed convolution is not worth four launches", "ConvTranspose",
     "input x 1x8x4x4; weight w 8x16x3x3; ConvTranspose x,w y strides=2,2; output y"},
    {"a residual and an activation join an instance norm", "Conv pipit.GroupNorm",
     CONV STATISTICS
     "input r 2x16x6x5; InstanceNormalization c,s,o n; Add r,n a; Relu a y; output y"},
    {"group norm as pytorch spells it", "Conv pipit.GroupNorm",
     CONV "ints by 0,4,-1; ints back 2,16,6,5; positive s 4; weight o 4; positive g 16x1x1; weight "
          "h 16x1x1;"
          "Reshape c,by r; InstanceNormalization r,s,o n; Reshape n,back p; Mul p,g m; Add m,h a; "
          "Sigmoid a e; Mul a,e y; output y"},
    {"an input's instance norm keeps its rows", "pipit.RowNorm pipit.MulAdd",
     STATISTICS "input x 2x16x30; InstanceNormalization x,s,o y; output y"},
    {"a result with a second reader stays", "Conv pipit.Chain",
     CONV "Relu c a; Add a,c y; output y"},
    {"a result that is an output stays", "Conv Relu", CONV "Relu c y; output c; output y"},
    {"a scale along the width stays", "Conv Mul", CONV "weight k 5; Mul c,k y; output y"},
    {"a scale after a residual stays", "Conv Mul",
     CONV "input r 2x16x6x5; weight k 16x1x1; Add c,r a; Mul a,k y; output y"},
    {"an addend after a residual stays", "Conv Add",
     CONV "input r 2x16x6x5; weight k 16x1x1; Add c,r a; Add a,k y; output y"},
    {"a bias, a batch norm and a further scale join a convolution", "Conv",
     CONV STATISTICS "positive k 16x1x1; BatchNormalization c,s,o,m,v n; Mul n,k y; output y"},
    {"a scale of zero stays", "MatMul Mul", LINEAR "number k 0; Mul p,k y; output y"},
    {"a scale that the weights would overflow by stays", "MatMul Mul",
     LINEAR "number k 1e5; Mul p,k y; output y"},
    {"a scale that the weights would underflow by stays", "MatMul Div",
     LINEAR "number k 1e5; Div p,k y; output y"},
    {"a scale that the smallest weights would vanish by stays", "MatMul Mul",
     LINEAR "number k 1e-4; Mul p,k y; output y"},
    {"of two scales that are too much together, one stays", "MatMul Mul",
     LINEAR "number k 300; Mul p,k a; Mul a,k y; output y"},
    {"a scale that the bias would overflow by stays", "MatMul Mul",
     LINEAR "number b 1000; number k 100; Add p,b a; Mul a,k y; output y"},
    {"an addend that widens the result stays", "Conv Add",
     CONV "input r 3x2x16x6x5; Add c,r y; output y"},
    {"clip with constant bounds joins", "Conv",
     CONV "number low 0; number high 6; Clip c,low,high y; output y"},
    {"a second activation stays", "Conv Tanh", CONV "LeakyRelu c a alpha=0.2; Tanh a y; output y"},
    {"bias, scale and a broadcast addend join a matmul", "MatMul",
     LINEAR "weight b 40; number k 8; weight r 7x40; Sub p,b q; Div q,k d; Add d,r y; output y"},
    {"dividing by a product stays", "MatMul pipit.WideChain",
     LINEAR "number k 8; Exp p e; Div k,e y; output y"},
    {"subtracting a product stays", "MatMul Sub", LINEAR "weight b 40; Sub b,p y; output y"},
    {"a row's norm, gate and residual join its products", "pipit.Linear pipit.Linear",
     GATED("1") "MatMul m,c d; Add x,d y; output y"},
    {"many rows keep their norm and gate", "pipit.RowNorm MatMul MatMul Mul",
     GATED("9") "output m"},
    {"a norm with another reader stays", "pipit.RowNorm pipit.Linear",
     NORMED("2") "output p; output h"},
    {"two activations make no gate", "pipit.RowNorm pipit.Linear pipit.Linear Mul",
     NORMED("2") "MatMul h,b u; Tanh p s; Relu u r; Mul s,r y; output y"},
    {"gemm is one product", "pipit.Linear",
     "input x 3x24; weight w 40x24; weight c 40; Gemm x,w,c y transB=1 alpha=0.5 beta=2.0;"
     "output y"},
    {"a prelu of one slope joins", "Conv", CONV "weight k 1x1x1; PRelu c,k y; output y"},
    {"a prelu of many slopes stays", "Conv PRelu", CONV "weight k 16x1x1; PRelu c,k y; output y"},
    {"a scatter to a slice is copies", "Sin", SCATTER("2,3")},
    {"a product makes only the rows that are gathered", "pipit.Gather MatMul",
     "input x 2x70x24; weight w 24x40; ints rows 5,-1,5,0,9,8,7,6; MatMul x,w p; Gather p,rows y "
     "axis=1; output y"},
    {"a gather of columns stays after the product", "MatMul pipit.Gather",
     "input x 2x70x24; weight w 24x40; ints columns 5,1; MatMul x,w p; Gather p,columns y axis=2; "
     "output y"},
    {"a scatter with gaps stays", "pipit.ScatterND Sin", SCATTER("1,3")},
    {"a scatter in another order stays", "pipit.ScatterND Sin", SCATTER("3,2")},
    {"a gather of one index, of any rank, is a view", "Sin",
     "input x 3x5x6; ints index -2; ints shape 1,1; Reshape index,shape i; Gather x,i g axis=1;"
     "Sin g y; output y"},
    {"swish", "Conv", CONV "Sigmoid c g; Mul g,c y; output y"},
    {"a gate from another tensor is no swish", "pipit.Chain",
     "input a 9x9; input b 9x9; Sigmoid b g; Mul a,g y; output y"},
    {"hard swish with clip", "Conv",
     CONV "number zero 0; number three 3; number six 6; Add c,three a; Clip a,zero,six k;"
          "Mul c,k m; Div m,six y; output y"},
    {"gelu as pytorch spells it", "MatMul",
     LINEAR GELU_NUMBERS "Div p,root d; Erf d e; Add e,one a; Mul p,a m; Mul m,half y; output y"},
    {"gelu with the half first", "MatMul",
     LINEAR GELU_NUMBERS "Div p,root d; Erf d e; Add one,e a; Mul half,p m; Mul m,a y; output y"},
    {"gelu with tanh", "MatMul",
     LINEAR GELU_NUMBERS
     "number three 3; number k 0.044715; number c 0.7978846; Pow p,three u; Mul k,u v; Add p,v s;"
     "Mul c,s z; Tanh z e; Add one,e a; Mul half,p m; Mul m,a y; output y"},
    {"a convolution over patches is a matmul", "MatMul",
     "input x 2x3x16x27; weight w 24x3x8x9; weight b 24; Conv x,w,b c strides=8,9; Relu c y;"
     "output y"},
    {"patches that overlap stay a convolution", "Conv",
     "input x 2x3x16x16; weight w 24x3x8x8; Conv x,w y strides=8,4; output y"},
    {"a repeated computation is shared", "Sin MatMul",
     "input x 9x9; Sin x a; Sin x b; MatMul a,b y; output y"},
    {"another attribute is another computation", "Elu Elu MatMul",
     "input x 9x9; Elu x a alpha=0.5; Elu x b alpha=2.0; MatMul a,b y; output y"},
    {"an activation joins through a reshape", "MatMul",
     "input x 14x24; weight w 24x40; ints to 2,7,40; MatMul x,w p; Reshape p,to r; Relu r y;"
     "output y"},
    {"a reshape of the last axis stays", "MatMul Sub",
     "input x 14x24; weight w 24x40; ints to 14,5,8; weight b 8; MatMul x,w p; Reshape p,to r;"
     "Sub r,b y; output y"},
    {"products of one input are one", "MatMul pipit.Chain",
     LINEAR "weight u 24x40; weight v 24x40; weight b 40; MatMul x,u q; Add q,b k; MatMul x,v r;"
            "Mul p,k m; Sub m,r y; output y"},
    {"products with different activations stay apart", "MatMul MatMul Sub",
     LINEAR "weight u 24x40; MatMul x,u q; Relu q r; Sub p,r y; output y"},
    {"layer norm, spelled out", "pipit.RowNorm",
     CENTRED "Pow d,two q; ReduceMean q,last v; Add v,eps e; Sqrt e s; Div d,s n; Mul n,g m;"
             "Add m,b y; output y"},
    {"rms norm, spelled out", "pipit.RowNorm",
     NORM "Mul x,x q; ReduceMean q,last v; Add v,eps e; Sqrt e s; Reciprocal s r; Mul x,r n;"
          "Mul g,n y; output y"},
    {"a centred value with another reader is kept", "ReduceMean Sub pipit.RowNorm",
     CENTRED "Pow d,two q; ReduceMean q,last v; Add v,eps e; Sqrt e s; Div d,s y; output y;"
             "output d"},
    {"a mean that drops its axis is no norm", "Pow ReduceMean pipit.Chain",
     "input x 6x6; ints last -1; number two 2; number eps 0.1; Pow x,two q;"
     "ReduceMean q,last v keepdims=0; Add v,eps e; Sqrt e s; Div x,s y; output y"},
    {"a residual joins a norm, which also gives the sum", "pipit.RowNorm Sub",
     NORM "input r 2x7x24; Add x,r s; LayerNormalization s,g,b n; Sub n,s y; output y"},
    {"an addend that varies by row stays", "pipit.RowNorm Add",
     NORM "weight r 7x1; LayerNormalization x,g n; Add n,r y; output y"},
    {"attention, scaled after the product", "pipit.Attention",
     HEADS "MatMul q,kt p; Div p,root s; Softmax s w; MatMul w,v y; output y"},
    {"attention with a mask and a guard against NaN", "pipit.MaskSteps pipit.Attention",
     HEADS "input m 2x1x1x21; number zero 0; Mul q,c a; Mul kt,c b; MatMul a,b p; Add p,m s;"
           "Softmax s w; IsNaN w n; Where n,zero,w g; MatMul g,v y; output y"},
    {"attention with heads folded into the batch", "pipit.MaskSteps pipit.Attention",
     HEADS "input m 2x1x9x21; ints four 2,3,9,21; ints rows 6,9,21;"
           "ints qs 6,9,16; ints ks 6,16,21; ints vs 6,21,16; Reshape q,qs a; Reshape kt,ks b;"
           "Reshape v,vs u; MatMul a,b p; Reshape p,four r; Add r,m s; Reshape s,rows f;"
           "Softmax f w; MatMul w,u y; output y"},
    {"attention with a masked fill", "Greater Where pipit.MaskSteps pipit.Attention",
     HEADS "input m 9x21; number low -3e38; Greater m,c h; MatMul q,kt p; Where h,low,p s;"
           "Softmax s w; MatMul w,v y; output y"},
    {"attention with a small fill on the other side",
     "Greater Where pipit.MaskSteps pipit.Attention",
     HEADS "input m 9x21; number low -2; Greater m,c h; MatMul q,kt p; Where h,p,low s;"
           "Softmax s w; MatMul w,v y; output y"},
    {"a fill of zero is no mask", "Greater MatMul Where Softmax MatMul",
     HEADS "input m 9x21; number zero 0; Greater m,c h; MatMul q,kt p; Where h,p,zero s;"
           "Softmax s w; MatMul w,v y; output y"},
    {"a tiny scale of the queries stays", "Mul pipit.Attention",
     HEADS "number tiny 1e-6; Mul q,tiny a; MatMul a,kt p; Softmax p w; MatMul w,v y; output y"},
    {"the attention operator, causal", "pipit.Attention",
     HEADS "Attention q,k,v y is_causal=1; output y"},
    {"a causal mask that is computed stays a mask", "Where pipit.MaskSteps pipit.Attention",
     HEADS "input m 9x21; ints above 1; Trilu m,above u; MatMul q,kt p; Add p,u s; Softmax s w;"
           "MatMul w,v y; output y"},
    {"a bias joins the mask of windows", "pipit.Attention",
     HEADS "weight b 1x3x9x21; weight m 1x2x1x9x21; ints five 1,2,3,9,21; ints four 2,3,9,21;"
           "MatMul q,kt p; Add p,b a; Reshape a,five r; Add r,m s; Reshape s,four f; Softmax f w;"
           "MatMul w,v y; output y"},
    {"a bias of unknown size stays", "MatMul Add Softmax MatMul",
     HEADS "input b 2x3x9x21; weight m 9x21; MatMul q,kt p; Add p,b a; Add a,m s; Softmax s w;"
           "MatMul w,v y; output y"},
    {"a bias along axes that are then regrouped stays", "MatMul Add Softmax MatMul",
     HEADS "weight b 3x1x21; weight m 2x9x21; ints other 3,2,9,21; ints four 2,3,9,21;"
           "MatMul q,kt p; Add p,b a; Reshape a,other r; Add r,m s; Reshape s,four f; Softmax f w;"
           "MatMul w,v y; output y"},
    {"attention with groups of query heads", "pipit.MaskSteps pipit.Attention",
     "input q 2x6x9x16; input k 2x2x1x21x16; input v 2x2x1x21x16; input m 2x1x9x21;"
     "ints groups 2,2,3,21,16; ints heads 2,6,21,16; Expand k,groups a; Expand v,groups b;"
     "Reshape a,heads c; Reshape b,heads u; Transpose c kt perm=0,1,3,2; MatMul q,kt p; Add p,m s;"
     "Softmax s w; MatMul w,u y; output y"},
    {"attention whose weights are an output stays", "MatMul Softmax MatMul",
     HEADS "MatMul q,kt p; Softmax p w; MatMul w,v y; output y; output w"},
    {"a softmax over the queries is no attention", "MatMul Softmax MatMul",
     HEADS "MatMul q,kt p; Softmax p w axis=2; MatMul w,v y; output y"},
    {"an expansion joins a depthwise convolution", "pipit.ExpandingConv",
     EXPANSION "Conv x,w,b e; Relu e r; Conv r,f,b d group=48 pads=1,1,1,1; Relu d y; output y"},
    {"an expansion joins a strided 5x5 with swish", "pipit.ExpandingConv",
     EXPANSION "weight g 48x1x5x5; Conv x,w e; Conv e,g,b d group=48 strides=2,2 pads=1,2,2,1;"
               "Sigmoid d s; Mul d,s y; output y"},
    {"an expansion with a second reader stays", "Conv Conv",
     EXPANSION "Conv x,w e; Conv e,f y group=48; output y; output e"},
    {"an expansion with a residual stays", "Conv Conv",
     EXPANSION "input r 2x48x9x11; Conv x,w e; Add e,r a; Conv a,f y group=48; output y"},
    {"a depthwise convolution with a residual stays", "Conv Conv",
     EXPANSION "input r 2x48x7x9; Conv x,w e; Conv e,f d group=48; Add d,r y; output y"},
    {"a padded expansion stays", "Conv Conv",
     EXPANSION "Conv x,w,b e pads=1,0,0,0; Conv e,f y group=48; output y"},
    {"a dilated depthwise convolution stays", "Conv Conv",
     EXPANSION "Conv x,w e; Conv e,f y group=48 dilations=2,2; output y"},
    {"a large expansion of many channels stays", "Conv Conv",
     "input x 4x136x32x32; weight w 512x136x1x1; weight f 512x1x3x3; Conv x,w e;"
     "Conv e,f y group=512 strides=2,2; output y"},
    {"two channels a group are not depthwise", "Conv Conv",
     EXPANSION "weight g 24x2x3x3; Conv x,w e; Conv e,g y group=24; output y"},
    {"an lstm's cell is one chain", "pipit.Chain",
     "input x 3x96; input c 3x32; Split x i,f,g axis=1 num_outputs=3; Sigmoid i a; Sigmoid f k;"
     "Tanh g n; Mul a,n p; Mul k,c q; Add p,q y; output y"},
    {"a chain keeps values that it reads twice", "pipit.Chain",
     "input x 5x12; weight r 5x1; number k 3; number low -0.5; Sub k,x a; Cos a b; Mul b,r c;"
     "Elu c d alpha=0.3; Div d,a e; Clip e,low,k g; Min g,b f; Sub f,c y; output y"},
    {"a chain ends at a value that is read outside it", "pipit.Chain pipit.Chain",
     "input x 5x12; Sin x a; Abs a b; Sqrt b c; Cos c y; output y; output b"},
    {"a clip whose bound could be NaN stays out of a chain", "Sin Clip",
     "input x 5x12; input low 1; Sin x a; Clip a,low y; output y"},
    {"a chain ends at a reduction", "Sin ReduceMax Abs",
     "input x 5x12; ints last -1; Sin x a; ReduceMax a,last m; Abs m y; output y"},
    {"a chain takes five inputs at most", "Sub pipit.Chain",
     "input x 4x8; weight a 8; weight b 8; weight c 8; weight d 8; weight e 8; Sub x,a p;"
     "Sub p,b q; Sub q,c r; Sub r,d s; Sub s,e y; output y"},
    {"what follows an exponential is wide", "pipit.WideChain",
     "input x 5x12; number k 20; number one 1; Mul x,k m; Exp m e; Add e,one y; output y"},
    {"what is led by a plain input is not wide", "pipit.Chain",
     "input x 5x12; number one 1; Exp x e; Add e,one a; Div x,a y; output y"},
    {"a small operand joins a small chain", "pipit.Chain",
     "input x 5x12; input s 12; Sin s a; Sub x,a y; output y"},
    {"a small operand stays out of a large chain", "Sin Sub",
     "input x 1100x512; input s 512; Sin s a; Sub x,a y; output y"},
    {"zeros join a convolution's padding", "Conv",
     PADDED "Pad x,p q; Conv q,w y pads=1,0,0,1 strides=2,2; output y"},
    {"zeros join a convolution from before a transpose", "Conv",
     "input x 2x6x5x8; weight w 16x8x3x3; ints p 0,4,0,0,0,1,2,0; Pad x,p q;"
     "Transpose q t perm=0,3,1,2; Conv t,w y; output y"},
    {"another constant stays a Pad", "Pad Conv",
     PADDED "number k 1; Pad x,p,k q; Conv q,w y; output y"},
    {"a Pad that crops stays", "Pad Conv",
     PADDED "ints crop 0,0,1,0,0,0,-1,0; Pad x,crop q; Conv q,w y; output y"},
    {"a Pad by nothing goes", "Relu", "input x 4x5; ints p 0,0,0,0; Pad x,p q; Relu q y; output y"},
    {"zeros join an average", "AveragePool",
     PADDED "Pad x,p q; AveragePool q y kernel_shape=3,2 strides=2,2 ceil_mode=1; output y"},
    {"zeros stay out of an average that leaves out its own padding", "Pad AveragePool",
     PADDED "Pad x,p q; AveragePool q y kernel_shape=3,3 pads=1,1,1,1; output y"},
    {"zeros join a maximum after a relu", "Relu MaxPool",
     PADDED "Relu x r; Pad r,p q; MaxPool q y kernel_shape=3,3; output y"},
    {"zeros stay out of a maximum of any values", "Pad MaxPool",
     PADDED "Pad x,p q; MaxPool q y kernel_shape=3,3; output y"},
    {"zeros that fill a window stay out of a maximum", "Relu Pad MaxPool",
     PADDED "Relu x r; Pad r,p q; MaxPool q y kernel_shape=2,2; output y"},
    {"an activation passes views into a convolution", "Conv",
     CONV "ints to 2,16,30; Reshape c,to f; Transpose f t perm=0,2,1; Tanh t y; output y"},
    {"an activation stays behind a view that has another reader", "Conv Tanh",
     CONV "Transpose c t; Tanh t y; output y; output t"},
    {"two rolls and their windows are one gather", "pipit.Gather",
     ROLLED "ints to 2,2,3,2,2,8; ints rows 8,6,8; Concat d,c e axis=2; Reshape e,to f;"
            "Transpose f g perm=0,1,3,2,4,5; Reshape g,rows y; output y"},
    {"one roll is no gather", "Relu", ROLLED "Concat c,d e axis=2; Relu e y; output y"},
    {"a rotary embedding is one chain", "pipit.Chain",
     HALVES "Neg b n; Concat n,a r axis=3; Mul x,c p; Mul r,s q; Add p,q y; output y"},
    {"halves that are not swapped are no rotation", "Neg pipit.Chain",
     HALVES "Neg a n; Concat n,b r axis=3; Mul x,c p; Mul r,s q; Add p,q y; output y"},
    {"repeated heads are attended to where they lie", "pipit.Attention",
     "input q 2x6x9x16; input k 2x2x1x21x16; input v 2x2x1x21x16; weight m 9x21;"
     "ints thrice 3,1,1; ints merged 2,6,21,16; Expand k,thrice ke; Reshape ke,merged km;"
     "Expand v,thrice ve; Reshape ve,merged vm; Transpose km kt perm=0,1,3,2; MatMul q,kt s;"
     "Add s,m a; Softmax a p; MatMul p,vm y; output y"},
    {"another constant is no gelu", "pipit.Chain",
     "input p 9x9; number root 1.5; number one 1; number half 0.5; Div p,root d; Erf d e;"
     "Add e,one a; Mul p,a m; Mul m,half y; output y"},
};

static bool plans_for_hopper(void) {
  op_target target;
  char name[DEVICE_NAME_SIZE];
  if (device_describe(0, &target, name) == PIPIT_OK) return target.sm90a;
  target = inspect_h100;
  assert_ok(device_impose_limits(&target));
  return target.sm90a;
}

static void has_the_right_steps_and_values(void **state) {
  int index = (int)(intptr_t)*state;
  if (strstr(cases[index].steps, "NormMatMul") && !plans_for_hopper()) skip();
  pipit_model *model = sketch_model(cases[index].model);
  sketch_assert_steps(model, cases[index].steps);
  sketch_assert_right(model, PIPIT_DEVICE_CPU, PIPIT_PRECISION_FP32);
  pipit_model_destroy(model);
}

static void attention_stores_no_causal_mask_and_copies_no_heads(void **state) {
  pipit_model *model = sketch_model(
      "input q 2x6x70x16; input k 2x2x90x16; input v 2x2x90x16; Attention q,k,v a is_causal=1;"
      "Transpose a y perm=0,2,1,3; output y");
  inspect_plan plan = sketch_plan(model, PIPIT_PRECISION_FP32);
  // Without CUDA the plan has the reference kernel, which wants its operands dense.
  if (inspect_built_with_cuda()) assert_int_equal(plan.kernels, 1);
  assert_int_equal(plan.weight_bytes, 0);
  sketch_assert_right(model, PIPIT_DEVICE_CPU, PIPIT_PRECISION_FP32);
  inspect_plan_free(&plan);
  pipit_model_destroy(model);
}

static void all_are_right_on_the_gpu(void **state) {
  (void)state;
  require_gpu();
  for (int i = 0; i < OP_COUNT(cases); i++) {
    print_message("%s\n", cases[i].name);
    pipit_model *model = sketch_model(cases[i].model);
    sketch_assert_right(model, PIPIT_DEVICE_CUDA, PIPIT_PRECISION_FP32);
    sketch_assert_right(model, PIPIT_DEVICE_CUDA, PIPIT_PRECISION_FP16);
    pipit_model_destroy(model);
  }
}

int main(void) {
  struct CMUnitTest tests[OP_COUNT(cases) + 2] = {
      cmocka_unit_test(attention_stores_no_causal_mask_and_copies_no_heads),
      cmocka_unit_test(all_are_right_on_the_gpu)};
  for (int i = 0; i < OP_COUNT(cases); i++) {
    tests[i + 2] = (struct CMUnitTest){cases[i].name, has_the_right_steps_and_values,
                                       .initial_state = (void *)(intptr_t)i};
  }
  return cmocka_run_group_tests(tests, NULL, NULL);
}
