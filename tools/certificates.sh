#!/usr/bin/env bash
# Makes and verifies the rows of the table in docs/certificates.md, in the working folder. It needs
# the wheel's command with the extra `transformers`, and a folder with SST-2's train.csv and test.csv.
set -euo pipefail
sst2=${1:?give the folder of SST-2}

certify() {
    gengap certify "${@:2}" --out "$1"
    gengap verify "$1"
}

digits=(--data mnist --arch conv:32,pool,conv:64,pool,conv:64,dense:256 --prior-fraction 0.6
    --augment shift:2 --epochs 20 --lr 0.04 --cosine --weight-decay 0.0002 --dropout 0.25
    --certificate holdout)
certify row1 "${digits[@]}"
certify row2 --data fashion-mnist --arch conv:32,pool,conv:64,conv:64,pool,dense:256 \
    --augment shift:1,flip --epochs 20 --lr 0.04 --cosine --weight-decay 0.0003 --dropout 0.25 \
    --certificate holdout
# The table's row had the first of CIFAR-10's five batches.
certify row3 --data cifar-10 --features facebook/dinov2-small --image-size 112 --arch linear \
    --prior-fraction 0.5 --certificate holdout
certify row4 --data "$sst2/train.csv" --test "$sst2/test.csv" --text text \
    --features intfloat/e5-small-v2 --arch linear --prior-fraction 0.5 --certificate holdout

# Row 5 shares δ between row 1's network, which is not trained again, and the disagreement.
cp -r row1 surrogate
certify surrogate "${digits[@]}" --delta 0.025
gengap train --data mnist --arch mlp:1024,1024 --dropout 0.5 --epochs 20 --lr 0.05 --cosine --out own
certify row5 own --via surrogate --unlabeled mnist --delta 0.025

certify row6 --data mnist --arch linear --features edges --prior-fraction 0
certify row7 --data fashion-mnist --arch linear --features edges --prior-fraction 0
